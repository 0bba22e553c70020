//go:build linux

package shell

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/daemonsudo/daemonsudo/fuzz/internal/rig"
)

const standIn = `#!/bin/sh
line=%s
for word; do case $word in a | t | -b | done) line="$line $word"; esac; done
echo "$line" >>"$LOG"
exit %d
`

// standIns makes a folder for PATH. It holds the shells and wrappers that
// lines use, and stand-ins that write a line to the file $LOG: their name, and
// those of their arguments that are plain words.
func standIns(t *testing.T) string {
	bin := t.TempDir()
	for _, name := range strings.Fields("bash dash sh cat echo env find flock ionice nice nohup script setsid stdbuf timeout xargs") {
		if err := os.Symlink(rig.NeedProgram(t, name), filepath.Join(bin, name)); err != nil {
			t.Fatal(err)
		}
	}
	for i := range programs + 1 {
		name := fmt.Sprint("p", i)
		if i == programs {
			name = "t"
		}
		// Some fail, so that both sides of && and || are taken.
		text := fmt.Sprintf(standIn, name, i%3/2)
		if err := os.WriteFile(filepath.Join(bin, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return bin
}

// run gives line to shell in an empty folder, and returns what the stand-ins wrote.
func run(t *testing.T, bin, shell, line string) []string {
	dir, err := os.MkdirTemp(bin, "run-")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	log := filepath.Join(dir, ".log")
	if err := os.WriteFile(log, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second) // damage can make a loop endless
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(bin, shell), "-c", "--", line)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + bin, "HOME=" + dir, "LOG=" + log, "SHELL=/bin/sh"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Stderr, cmd.WaitDelay = io.Discard, 100*time.Millisecond // through this pipe, Run waits for background jobs
	if err := cmd.Run(); cmd.Process == nil {
		t.Fatal(err)
	}
	syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	text, err := os.ReadFile(log)
	if err != nil {
		t.Fatal(err)
	}
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func TestFindsWhatRealShellsRun(t *testing.T) {
	bin := standIns(t)
	for _, shell := range []string{"bash", "dash"} {
		j, lines, ran := judge{}, 0, 0
		for i := range 600 * *scale {
			g := newGenerator(*seed, i)
			line := g.line()
			if i%4 > 0 {
				line = g.damage(line)
			}
			if j.decide(t, line, "absent").Undecided != "" {
				continue
			}
			programs := run(t, bin, shell, line)
			j.check(t, shell, line, programs)
			lines, ran = lines+1, ran+len(programs)
		}
		if t.Logf("%s: %d decided lines ran %d programs", shell, lines, ran); lines < 200 || ran < lines {
			t.Errorf("%s ran too little to show anything", shell)
		}
	}
}
