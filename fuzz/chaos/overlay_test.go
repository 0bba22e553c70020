//go:build linux

package chaos

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/daemonsudo/daemonsudo/fuzz/internal/rig"
)

// overlay returns a file for "go build -overlay" that replaces one piece of one
// source file. Its name follows from its content, so that the build is kept.
func overlay(t *testing.T, file, old, new string) string {
	text, err := os.ReadFile(file)
	rig.Check(t, err)
	if n := strings.Count(string(text), old); n != 1 {
		t.Fatalf("%s holds %q %d times; this test must follow the change", file, old, n)
	}
	changed := strings.Replace(string(text), old, new, 1)
	name := filepath.Join(filepath.Dir(rig.Toy(t)), fmt.Sprintf("%x", sha256.Sum256([]byte(file+changed))))
	rig.Check(t, os.WriteFile(name+".go", []byte(changed), 0o644))
	rig.Check(t, os.WriteFile(name+".json", []byte(rig.JSON(map[string]any{"Replace": map[string]string{file: name + ".go"}})), 0o644))
	return name + ".json"
}

func TestTheSuiteCanFail(t *testing.T) {
	if testing.Short() {
		t.Skip("builds mutated binaries")
	}
	rig.Need(t, os.Geteuid() == 0, "root")
	for name, m := range map[string]struct {
		file, old, new string
		red            map[string]string // tests, and what each must say
	}{
		"the record after the forward": {
			"gate/gate.go", "d.gate.store.Record(&record, d.holdFor(c))",
			"func() error { time.AfterFunc(20*time.Millisecond, func() { d.gate.store.Record(&record, d.holdFor(c)) }); return nil }()",
			map[string]string{"TestSchedules": "(with|has) no receipt|has two receipts|ran, and its receipt says", "TestSyncBeforeRun": "before its record was synced"},
		},
		"a timeout read as a yes": {
			"gate/knock.go", "o := c.pending.Outcome()",
			"o := c.pending.Outcome(); if o.Decision == ledger.Timeout { o.Decision = ledger.Approved }",
			map[string]string{"TestSchedules": "ran with no yes"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			mutant := overlay(t, filepath.Join(rig.Root(), m.file), m.old, m.new)
			for test, want := range m.red {
				cmd := exec.Command(os.Args[0], "-test.failfast", "-test.run", test)
				cmd.Env = append(os.Environ(), overlayVariable+"="+mutant, "CHAOS_SCHEDULES=500")
				if out, err := cmd.CombinedOutput(); err == nil || !regexp.MustCompile(want).Match(out) {
					t.Errorf("%s did not fail with %q: %v\n%.3000s", test, want, err, out)
				}
			}
		})
	}
}

// A test may not set the machine's clock, so this binary has a time.Now that adds
// the seconds in a file. As after a real step, the monotonic clock goes on.
func TestClockStep(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the standard library again")
	}
	rig.Need(t, os.Geteuid() == 0, "root")
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	rig.Check(t, err)
	const now = "func Now() Time {\n\tsec, nsec, mono := runtimeNow()\n"
	stepped := overlay(t, filepath.Join(strings.TrimSpace(string(goroot)), "src/time/time.go"), now, now+`
	step, _ := readFile("/run/clock-step")
	seconds, _ := atoi(step)
	sec += int64(seconds)
`)
	inBothModes(t, func(t *testing.T, s *site) {
		w, doors := s.working(t)
		for _, seconds := range []int{-400 * 86400, 400 * 86400, 0} {
			var waiting []*call
			for _, d := range doors {
				waiting = append(waiting, w.call(d, "ask", ""))
				w.waitPending(waiting[len(waiting)-1])
			}
			rig.Check(t, os.WriteFile("/run/clock-step", fmt.Append(nil, seconds), 0o644))
			w.each(doors, true)
			for _, c := range waiting {
				if w.runs()[c.mark] > 0 {
					t.Errorf("%s ran on a step of the clock", c.mark)
				}
				// A step forward looks like a machine that slept, and may end the wait.
				if !w.finish(c) && seconds <= 0 {
					t.Errorf("%s did not outlast a step of %d s: %s", c.mark, seconds, c.answer)
				}
			}
		}
		w.judge()
		receipts := w.keeper.Receipts()
		if slices.IsSortedFunc(receipts, func(a, b rig.Receipt) int { return strings.Compare(a.TS, b.TS) }) {
			t.Error("the receipts show no step of the clock")
		}
	}, "-overlay", stepped)
}
