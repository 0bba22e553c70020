package proxy

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/daemonsudo/daemonsudo/gate/internal/crash"
	"github.com/daemonsudo/daemonsudo/gate/internal/host"
)

// A server is the wrapped program, which leads a process group of its own.
type server struct {
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *os.File
	exited <-chan struct{}
}

func start(cmd *exec.Cmd) (*server, error) {
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	// Not StdoutPipe, which Wait would close with replies still in it.
	out, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Stdout = theirs
	host.LeadGroup(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &server{cmd, crash.AfterForward(in), out, spawn(func() { cmd.Wait() })}, nil
}

// endGroup ends the server and all that it started.
func (s *server) endGroup() {
	group := s.cmd.Process.Pid
	host.SignalGroup(group, syscall.SIGTERM)
	for deadline := time.Now().Add(grace); host.SignalGroup(group, 0) == nil; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			host.SignalGroup(group, syscall.SIGKILL)
			return
		}
	}
}

// status returns the exit status as a shell would report it.
func (s *server) status() int {
	if !within(grace, s.exited) {
		return 1 // under another account, it may be beyond our signals
	}
	if w, ok := s.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && w.Signaled() {
		return 128 + int(w.Signal())
	}
	return s.cmd.ProcessState.ExitCode()
}
