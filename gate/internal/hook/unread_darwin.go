package hook

import (
	"os"
	"syscall"
)

// unread reports whether f is a pipe or socket whose other end was closed.
func unread(f *os.File) bool {
	queue, err := syscall.Kqueue()
	if err != nil {
		return false
	}
	defer syscall.Close(queue)
	events := make([]syscall.Kevent_t, 1)
	syscall.SetKevent(&events[0], int(f.Fd()), syscall.EVFILT_WRITE, syscall.EV_ADD)
	n, err := syscall.Kevent(queue, events, events, &syscall.Timespec{})
	return err == nil && n == 1 && events[0].Flags&syscall.EV_EOF != 0
}
