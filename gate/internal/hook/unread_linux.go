package hook

import (
	"os"
	"syscall"
	"unsafe"
)

// unread reports whether f is a pipe or socket whose other end was closed.
func unread(f *os.File) bool {
	// With no events asked for, poll reports only errors and hang-ups.
	request := struct {
		fd              int32
		events, revents int16
	}{fd: int32(f.Fd())}
	var now syscall.Timespec
	n, _, errno := syscall.Syscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&request)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return errno == 0 && n == 1
}
