//go:build !chaos

// Package crash marks the steps of a call, so that tests can kill a process at
// each. Without the build tag "chaos", as in every release, it does nothing.
package crash

import "io"

// At marks that a call has reached the named step.
func At(step string) {}

// Environ returns what a daemon must inherit to crash too.
func Environ() []string { return nil }

// AfterForward marks the step "forwarded" on a server's input.
func AfterForward(w io.WriteCloser) io.WriteCloser { return w }
