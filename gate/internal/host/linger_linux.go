package host

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// Linger polls until a socket or standard input has something to read, or limit
// has passed, and reads nothing. It is for an answer that is due at once: on a
// virtual machine, waking a core that has gone idle takes longer than judging a
// call. Input ends it so that the answer cannot overtake a cancel.
//
// It polls only while there is a core to spare, or it would slow the answer.
// A task that comes meanwhile gets the core, and may keep it beyond the limit.
func Linger(c syscall.Conn, limit time.Duration) {
	if cores := runtime.NumCPU(); cores > 1 && !machine().crowded(cores) {
		if raw, err := c.SyscallConn(); err == nil {
			raw.Control(func(socket uintptr) { poll(socket, uintptr(syscall.Stdin), limit) })
		}
	}
}

func poll(socket, input uintptr, limit time.Duration) {
	const readable = 1 // POLLIN
	watched := [...]struct {
		fd              int32
		events, revents int16
	}{{fd: int32(socket), events: readable}, {fd: int32(input), events: readable}}
	var noWait syscall.Timespec
	for start := time.Now(); time.Since(start) < limit; {
		syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) // the peer may have been woken on this core
		ready, _, err := syscall.RawSyscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&watched)), uintptr(len(watched)), uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
		if ready != 0 && err != syscall.EINTR { // or it failed
			return
		}
	}
}

// A load watches how many tasks are ready to run.
type load struct {
	file  *os.File     // reads like "0.20 0.18 0.12 READY/80 11206"
	trust atomic.Int64 // positive for a few looks after one that found room
}

var machine = sync.OnceValue(func() *load {
	file, _ := os.Open("/proc/loadavg") // nil fails every read
	return &load{file: file}
})

// crowded reports whether none of the last three looks found a core for every
// task. One look alone often counts a task that is about to sleep.
func (l *load) crowded(cores int) bool {
	var text [64]byte
	n, _ := l.file.ReadAt(text[:], 0)
	before, _, _ := strings.Cut(string(text[:n]), "/")
	ready, _ := strconv.Atoi(before[strings.LastIndex(before, " ")+1:])
	if 0 < ready && ready <= cores { // a true count has us in it; some sandboxes always say 0
		l.trust.Store(3)
		return false
	}
	return l.trust.Add(-1) <= 0
}
