package fuzz

import (
	"os"
	"syscall"
	"testing"
	"unsafe"

	"github.com/daemonsudo/daemonsudo/fuzz/internal/rig"
)

func TestTerminalModeIsRestoredOnEveryExit(t *testing.T) {
	t.Parallel()
	g := rig.New(t, "defaults: approve")
	c := g.Proxy()
	c.Begin("write_x", `{}`)
	id := g.WaitPending(1)[0]
	cooked := func(term rig.Terminal) bool {
		var mode syscall.Termios
		conn, err := term.Stdin.(*os.File).SyscallConn()
		rig.Check(t, err)
		rig.Check(t, conn.Control(func(fd uintptr) {
			syscall.Syscall(syscall.SYS_IOCTL, fd, syscall.TCGETS, uintptr(unsafe.Pointer(&mode)))
		}))
		const both = syscall.ECHO | syscall.ICANON
		return mode.Lflag&both == both && mode.Cc[syscall.VSUSP] != 0
	}
	for _, end := range []any{"y\x03", "\x1c", "\x04", "\x1as\r", syscall.SIGTERM, syscall.SIGHUP, g.KillDaemon} {
		term := g.Terminal("approve", id)
		if term.Expect(termPrompt); cooked(term) {
			t.Fatal("the mode was never changed")
		}
		switch end := end.(type) {
		case string:
			term.Type(end)
		case syscall.Signal:
			term.Signal(end)
		case func():
			end()
		}
		if r := term.Wait(); r.Code <= 0 || !cooked(term) {
			t.Errorf("after %#v: restored %v, %+v", end, cooked(term), r)
		}
	}
	mustHaveRun(t, c, 0)
}
