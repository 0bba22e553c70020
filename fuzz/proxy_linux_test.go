package fuzz

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/daemonsudo/daemonsudo/fuzz/internal/rig"
)

func TestTimersAreRelaxedForTheGateAndNotForTheServer(t *testing.T) {
	slacks := func(pid int) map[string]bool {
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		rig.Check(t, err)
		found := map[string]bool{}
		for _, thread := range threads {
			ns, err := os.ReadFile("/proc/" + thread.Name() + "/timerslack_ns")
			rig.Need(t, !os.IsPermission(err), "root, to read the timer slack of other threads")
			if err == nil { // or the thread has ended
				found[strings.TrimSpace(string(ns))] = true
			}
		}
		return found
	}
	g := rig.New(t, proxyPolicy)
	c := g.Proxy()
	c.WantOK(c.Call("read_x", `{}`))
	for name, pid := range map[string]int{"door": c.PID, "daemon": g.Status().PID} {
		// The race detector needs cgo, which leaves timers as they are.
		if got := slacks(pid); !rig.Race() && (len(got) != 1 || !got["1000000"]) {
			t.Errorf("the threads of the %s have the slacks %v, want 1 ms", name, got)
		}
	}
	if got, want := slacks(c.ServerPID()), slacks(os.Getpid()); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("the server has the slacks %v, want its client's, %v", got, want)
	}
}
