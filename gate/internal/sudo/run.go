package sudo

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/daemonsudo/daemonsudo/gate/internal/crash"
)

// sudoPath is the only sudo that is ever run. Whoever could choose another
// would be handed the password.
const sudoPath = "/usr/bin/sudo"

// promptWithin is how long sudo's stdin is held open for a prompt. Nothing says
// that sudo needed no password, and a command that reads its input must get
// end-of-file some time.
const promptWithin = time.Second

// lingerFor is how long output is awaited once sudo has exited.
const lingerFor = time.Second

var errGaveUp = errors.New("sudo stopped waiting for it")

// A runner runs approved commands, and owns the password cache.
type runner struct {
	path   string
	env    func() []string
	signal func(pid int, signal syscall.Signal) error
	cache  cache
	asking chan struct{} // holds a value while a person is being asked
}

func newRunner(env func() []string) *runner {
	return &runner{path: sudoPath, env: env, signal: sendSignal, asking: make(chan struct{}, 1)}
}

// A job is one approved command.
type job struct {
	argv    []string
	timeout time.Duration // does not count the time that a person takes to type
	ttl     time.Duration
	ask     func(context.Context) ([]byte, error) // gets the password from a person
}

// A passwordVerdict is what a run shows about the password that it used.
type passwordVerdict int

const (
	untested passwordVerdict = iota
	accepted
	refused
	ambiguous
)

// A result is what became of a job.
type result struct {
	status         *int // nil unless sudo exited by itself
	stdout, stderr string
	trouble        string // what went wrong besides the status, for the model and the receipt
	warning        string // about the cache
	mayBeRunning   bool
}

// run runs the job, and gives sudo the password only if sudo asks for it.
func (r *runner) run(ctx context.Context, j job) result {
	res, late := r.attempt(ctx, j, time.After(min(promptWithin, j.timeout/2)))
	if late {
		res, _ = r.attempt(ctx, j, nil)
	}
	return res
}

// attempt starts sudo once, and closes its stdin when noPrompt fires. It reports
// late if sudo asked only after that, and so gave up without running anything.
func (r *runner) attempt(ctx context.Context, j job, noPrompt <-chan time.Time) (res result, late bool) {
	if ctx.Err() != nil {
		return result{trouble: "cancelled before the command started"}, false
	}
	p, err := r.start(j.argv, true)
	if err != nil {
		return result{trouble: "sudo could not be started: " + err.Error()}, false
	}
	defer p.release()
	crash.At("forwarded")
	// Even a command that needs no password may print the cached one.
	cached := r.cache.get()
	var used []byte
	defer func() { clear(cached); clear(used) }()

	prompt, deadline := p.prompt(), time.After(j.timeout)
	var stopped string
	for running := true; running && stopped == ""; {
		select {
		case <-noPrompt:
			if !p.unanswered() {
				p.stdin.Close()
				prompt = nil
			}
		case <-prompt:
			prompt, noPrompt = nil, nil
			if used, err = r.password(ctx, p, j); err != nil {
				r.withdraw(p)
				return result{trouble: "sudo asked for a password, and the command did not run: " + err.Error()}, false
			}
			p.answer(used)
			deadline = time.After(j.timeout)
		case <-deadline:
			if prompt == nil || !p.unanswered() { // else the prompt is about to be answered
				stopped = "timed out after " + j.timeout.String()
			}
		case <-ctx.Done():
			stopped = "cancelled"
		case <-p.exited:
			running = false
		}
	}

	if stopped != "" {
		password := used
		if password == nil {
			password = cached
		}
		how, confirmed := r.end(p, password)
		res.trouble, res.mayBeRunning = stopped+"; "+how, !confirmed
	} else {
		if !p.drained(time.Now().Add(lingerFor)) {
			res.trouble = "a process that the command started still holds its output, and may still be running"
		}
		if status := p.state.ExitCode(); status >= 0 {
			res.status = &status
		} else {
			res.trouble = fmt.Sprintf("ended by %v", p.state)
			if res.mayBeRunning = !r.gone(p, time.Now()); res.mayBeRunning {
				res.trouble += "; the command may still be running"
			}
		}
	}

	failed := res.status != nil && *res.status == 1 // all of sudo's own failures are 1
	verdict := untested
	switch {
	case used == nil:
		late = failed && prompt == nil && p.unanswered()
	case p.unanswered():
		verdict = refused
		if failed {
			res.trouble = "sudo refused the password, or wanted a second factor, and the command did not run; the next call asks again"
		}
	case failed:
		verdict = ambiguous
	case res.status != nil:
		verdict = accepted
	}
	latest := r.cache.get()
	defer clear(latest)
	res.stdout, res.stderr = p.stdout.text(p.marker, used, cached, latest), p.stderr.text(p.marker, used, cached, latest)
	res.warning = r.cache.learn(used, verdict)
	return res, late
}

// password returns the cached password, or else asks for one and caches it.
// Calls that need it at the same time share one question.
func (r *runner) password(ctx context.Context, p *process, j job) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		<-p.exited
		cancel(errGaveUp)
	}()
	select {
	case r.asking <- struct{}{}:
		defer func() { <-r.asking }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if password := r.cache.get(); password != nil {
		return password, nil
	}
	password, err := j.ask(ctx)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if err == nil {
		err = checkPassword(password)
	}
	if err != nil {
		clear(password)
		return nil, err
	}
	r.cache.put(password, j.ttl)
	return password, nil
}
