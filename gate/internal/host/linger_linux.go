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
)

// Linger polls a socket until it has something to read, for at most limit, and
// reads nothing. It is for an answer that is due at once: on a virtual machine,
// waking a core that has gone idle takes longer than judging a call.
//
// Where tasks wait for a core, polling would slow them and the answer too, and
// so it returns at once.
func Linger(c syscall.Conn, limit time.Duration) {
	if cores := runtime.NumCPU(); cores > 1 && !machine().crowded(cores) {
		poll(c, limit)
	}
}

func poll(c syscall.Conn, limit time.Duration) {
	raw, err := c.SyscallConn()
	if err != nil {
		return
	}
	raw.Control(func(fd uintptr) {
		first := make([]byte, 1)
		for start := time.Now(); time.Since(start) < limit; {
			syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) // the peer may have been woken on this core
			if _, _, err := syscall.Recvfrom(int(fd), first, syscall.MSG_PEEK|syscall.MSG_DONTWAIT); err != syscall.EAGAIN {
				return
			}
		}
	})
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
	if ready, err := strconv.Atoi(before[strings.LastIndex(before, " ")+1:]); err == nil && ready <= cores {
		l.trust.Store(3)
		return false
	}
	return l.trust.Add(-1) <= 0
}
