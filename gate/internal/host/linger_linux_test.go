package host

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestPollEndsAndTakesNothing(t *testing.T) {
	for _, c := range []struct {
		name, sent string
		hangUp     bool
		limit      time.Duration
	}{
		{"at an answer", "yes", false, time.Hour},
		{"when the peer has gone", "", true, time.Hour},
		{"at its limit", "", false, time.Millisecond},
	} {
		t.Run(c.name, func(t *testing.T) {
			pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
			if err != nil {
				t.Fatal(err)
			}
			ours, theirs := os.NewFile(uintptr(pair[0]), "ours"), os.NewFile(uintptr(pair[1]), "theirs")
			defer ours.Close()
			ended := make(chan struct{})
			go func() { poll(ours, c.limit); close(ended) }()
			if theirs.WriteString(c.sent); c.hangUp {
				theirs.Close()
			}
			select {
			case <-ended:
			case <-time.After(time.Minute):
				t.Fatal("it still polls")
			}
			theirs.Close()
			if got, err := io.ReadAll(ours); string(got) != c.sent || err != nil {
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
	}{{5, true}, {4, false}, {5, false}, {12, false}, {5, true}, {5, true}, {1, false}, {5, false}} {
		file.WriteAt(fmt.Appendf(nil, "10.20 0.18 0.12 %d/80 11206\n", look.ready), 0)
		if got := l.crowded(4); got != look.crowded {
			t.Errorf("look %d, with %d tasks for 4 cores: crowded is %v", i, look.ready, got)
		}
	}
}
