package host

import (
	"os/exec"
	"syscall"
	"time"
)

func peerUID(fd int) (int, error) {
	cred, err := syscall.GetsockoptUcred(fd, syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(cred.Uid), nil
}

// LeadGroup makes cmd lead a new process group, and end if we are killed.
func LeadGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}

// Undumpable keeps this process's memory out of core files, and from debuggers
// of the same account.
func Undumpable() error {
	if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// RelaxTimers lets this process's timers, and those of children that it starts
// later, fire up to a millisecond late.
//
// While a call passes, the Go runtime's monitor thread would otherwise wake
// every 70 µs, which on a virtual machine takes a tenth of the call's time.
// A failure, as in a build with cgo, costs only that time.
func RelaxTimers() {
	syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(time.Millisecond), 0)
}
