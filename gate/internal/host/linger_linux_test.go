package host

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"
)

func TestPollEndsAndTakesNothing(t *testing.T) {
	const socket, input = 0, 1
	for _, c := range []struct {
		name   string
		on     int
		sent   string
		hangUp bool
		limit  time.Duration
	}{
		{"at an answer", socket, "yes", false, time.Hour},
		{"at a cancel", input, "stop", false, time.Hour},
		{"when the daemon has gone", socket, "", true, time.Hour},
		{"when the client has gone", input, "", true, time.Hour},
		{"at its limit", socket, "", false, time.Millisecond},
	} {
		t.Run(c.name, func(t *testing.T) {
			var ours, theirs [2]*os.File
			for i := range ours {
				var err error
				if ours[i], theirs[i], err = os.Pipe(); err != nil {
					t.Fatal(err)
				}
				defer ours[i].Close()
				defer theirs[i].Close()
			}
			ended := make(chan struct{})
			go func() { poll(ours[socket].Fd(), ours[input].Fd(), c.limit); close(ended) }()
			if theirs[c.on].WriteString(c.sent); c.hangUp {
				theirs[c.on].Close()
			}
			select {
			case <-ended:
			case <-time.After(time.Minute):
				t.Fatal("it still polls")
			}
			theirs[c.on].Close()
			if got, err := io.ReadAll(ours[c.on]); string(got) != c.sent || err != nil {
				t.Errorf("%q is left to read (%v), want %q", got, err, c.sent)
			}
		})
	}
}

func TestCrowded(t *testing.T) {
	if !new(load).crowded(64) {
		t.Error("a machine that cannot be seen has room")
	}
	if machine().crowded(1 << 30) {
		t.Error("this system's /proc/loadavg was not understood")
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "loadavg"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	l := &load{file: file}
	for i, look := range []struct {
		ready   int
		crowded bool
	}{{5, true}, {0, true}, {4, false}, {5, false}, {12, false}, {5, true}, {5, true}, {1, false}, {5, false}} {
		file.WriteAt(fmt.Appendf(nil, "10.20 0.18 0.12 %d/80 11206\n", look.ready), 0)
		if got := l.crowded(4); got != look.crowded {
			t.Errorf("look %d, with %d tasks for 4 cores: crowded is %v", i, look.ready, got)
		}
	}
}

func TestNoPollingOnACrowdedMachine(t *testing.T) {
	defer func(real func() *load) { machine = real }(machine)
	machine = func() *load { return new(load) }
	var socket watched
	if Linger(&socket, time.Millisecond); socket.polled {
		t.Error("it polled with no core to spare")
	}
	machine = func() *load { l := new(load); l.trust.Store(3); return l }
	if Linger(&socket, time.Millisecond); socket.polled != (runtime.NumCPU() > 1) {
		t.Errorf("with room on %d cores, polled is %v", runtime.NumCPU(), socket.polled)
	}
}

type watched struct{ polled bool }

func (w *watched) SyscallConn() (syscall.RawConn, error) {
	w.polled = true
	return nil, os.ErrClosed
}
