//go:build linux || darwin

package terminal

import (
	"os"
	"syscall"
	"time"
	"unsafe"
)

// A tty is a terminal that hands over each key as it is typed, with no echo.
type tty struct {
	fd         uintptr
	saved, raw syscall.Termios
}

func openTTY(f *os.File) (device, error) {
	t := &tty{fd: f.Fd()}
	if err := t.ioctl(getMode, unsafe.Pointer(&t.saved)); err != nil {
		return nil, err
	}
	t.raw = t.saved
	t.raw.Lflag &^= syscall.ICANON | syscall.ECHO | syscall.ECHONL | syscall.IEXTEN
	t.raw.Lflag |= syscall.ISIG
	t.raw.Cc[syscall.VSUSP] = noKey // after Ctrl-Z and fg the shell would have turned echo back on
	t.raw.Cc[syscall.VMIN], t.raw.Cc[syscall.VTIME] = 0, uint8(readWait/(100*time.Millisecond))
	return t, t.discard()
}

func (t *tty) ioctl(request uintptr, arg unsafe.Pointer) error {
	for {
		switch _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, t.fd, request, uintptr(arg)); errno {
		case 0:
			return nil
		case syscall.EINTR:
		default:
			return errno
		}
	}
}

// discard relies on setMode, which waits until the output has been sent and
// then drops all unread input.
func (t *tty) discard() error { return t.ioctl(setMode, unsafe.Pointer(&t.raw)) }
func (t *tty) restore() error { return t.ioctl(setMode, unsafe.Pointer(&t.saved)) }

func (t *tty) read(p []byte) (int, error) {
	n, err := syscall.Read(int(t.fd), p)
	switch {
	case n > 0:
		return n, nil
	case err == syscall.EAGAIN: // another program left the terminal non-blocking
		time.Sleep(readWait / 4)
	case err != nil && err != syscall.EINTR:
		return 0, err
	}
	// A terminal that has hung up reads as empty too, but has no mode.
	return 0, t.ioctl(getMode, unsafe.Pointer(new(syscall.Termios)))
}

func (t *tty) size() (rows, columns int) {
	var size struct{ rows, columns, _, _ uint16 }
	if t.ioctl(syscall.TIOCGWINSZ, unsafe.Pointer(&size)) != nil || size.rows == 0 || size.columns == 0 {
		return 24, 80
	}
	return int(size.rows), int(size.columns)
}
