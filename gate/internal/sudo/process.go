package sudo

import (
	"bytes"
	"crypto/rand"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/daemonsudo/daemonsudo/gate/internal/host"
)

// promptSettles is how long a prompt that is more than the marker must have
// stopped growing before it is answered. Once it is answered, the rest of it
// could not be told from the command's own output.
const promptSettles = 500 * time.Millisecond

// A process is one run of sudo, which leads its own session and process group.
type process struct {
	pid            int
	marker         []byte // what sudo prints when it wants the password
	stdin          *os.File
	stdout, stderr *capture
	exited         chan struct{}
	state          *os.ProcessState // set once exited is closed
}

// start runs argv through sudo. With mayAsk false, sudo fails where it would
// want a password.
func (r *runner) start(argv []string, mayAsk bool) (*process, error) {
	// sudo prints "%%" as "%", so a command that lists processes, and with
	// them sudo's arguments, does not print the marker.
	marker := "daemonsudo-%-" + rand.Text()
	// With -k sudo neither uses a ticket nor leaves one.
	args := []string{"-k", "-S", "-p", strings.ReplaceAll(marker, "%", "%%")}
	if !mayAsk {
		args = append(args, "-n")
	}
	cmd := exec.Command(r.path, append(append(args, "--"), argv...)...)
	cmd.Env = r.env()
	// With no terminal, sudo cannot prompt on the agent's, and keeps the command
	// in its own process group.
	host.Detach(cmd)

	var ours, theirs [3]*os.File
	defer closeAll(theirs[:])
	var err error
	for i := 0; i < 3 && err == nil; i++ {
		ours[i], theirs[i], err = os.Pipe()
	}
	if err == nil {
		ours[0], theirs[0] = theirs[0], ours[0]
		cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs[0], theirs[1], theirs[2]
		err = cmd.Start()
	}
	if err != nil {
		closeAll(ours[:])
		return nil, err
	}
	p := &process{
		pid: cmd.Process.Pid, marker: []byte(marker), exited: make(chan struct{}),
		stdin: ours[0], stdout: newCapture(ours[1]), stderr: newCapture(ours[2]),
	}
	go func() {
		cmd.Wait() // the state says all that the error would
		p.state = cmd.ProcessState
		close(p.exited)
	}()
	return p, nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		f.Close() // harmless on nil
	}
}

// prompt returns a channel that is closed when sudo has finished asking for
// the password. Only the marker counts: sudo's words differ by locale and by
// implementation.
func (p *process) prompt() <-chan struct{} {
	asked := make(chan struct{})
	go func() {
		var settled <-chan time.Time
		for {
			select {
			case <-p.exited:
				return
			case <-settled:
				close(asked)
				return
			case <-p.stderr.grew:
			}
			p.stderr.look(func(text []byte) {
				if settled = nil; bytes.Equal(text, p.marker) {
					settled = time.After(0)
				} else if p.endsInPrompt(text) {
					settled = time.After(promptSettles)
				}
			})
		}
	}()
	return asked
}

// endsInPrompt reports whether the marker is in the last line, and that line is
// unfinished, as a prompt is and a command's message is not.
func (p *process) endsInPrompt(text []byte) bool {
	return bytes.Contains(text[bytes.LastIndexByte(text, '\n')+1:], p.marker)
}

func (p *process) atPrompt() (waits bool) {
	p.stderr.look(func(text []byte) { waits = p.endsInPrompt(text) })
	return waits
}

// unanswered reports whether sudo has asked since it was last answered.
func (p *process) unanswered() (asked bool) {
	p.stderr.look(func(text []byte) { asked = bytes.Contains(text, p.marker) })
	return asked
}

// answer gives sudo the password, once: a further prompt, and the command,
// read end-of-file. All output so far is sudo's lecture and prompt.
func (p *process) answer(password []byte) {
	p.stdout.reset()
	p.stderr.reset()
	line := append(append(make([]byte, 0, len(password)+1), password...), '\n')
	p.stdin.Write(line) // fails only if sudo has gone, which the caller sees next
	clear(line)
	p.stdin.Close()
}

// drained reports whether every holder of the output pipes has closed them by
// the deadline.
func (p *process) drained(deadline time.Time) bool {
	return closedBy(p.stdout.ended, deadline) && closedBy(p.stderr.ended, deadline)
}

func closedBy(c <-chan struct{}, deadline time.Time) bool {
	select {
	case <-c:
		return true
	default:
	}
	select {
	case <-c:
		return true
	case <-time.After(time.Until(deadline)):
		return false
	}
}

// release closes the pipes and wipes what was read from them.
func (p *process) release() {
	p.stdin.Close()
	p.stdout.release()
	p.stderr.release()
}
