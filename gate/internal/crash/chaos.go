//go:build chaos

package crash

import (
	"bytes"
	"io"
	"os"
)

const variable = "DAEMONSUDO_CRASH"

// At kills this process if the environment names the step.
func At(step string) {
	if os.Getenv(variable) == step {
		self, _ := os.FindProcess(os.Getpid())
		self.Kill()
		select {}
	}
}

// Environ returns what a daemon must inherit to crash too.
func Environ() []string { return []string{variable + "=" + os.Getenv(variable)} }

// AfterForward marks the step "forwarded" on a server's input.
func AfterForward(w io.WriteCloser) io.WriteCloser { return forwarder{w} }

type forwarder struct{ io.WriteCloser }

func (f forwarder) Write(line []byte) (int, error) {
	n, err := f.WriteCloser.Write(line)
	if bytes.Contains(line, []byte(`"tools/call"`)) {
		At("forwarded")
	}
	return n, err
}
