package host

import (
	"os"
	"os/signal"
	"syscall"
)

// SurviveBrokenPipes makes a write to a closed standard stream an ordinary error.
// Unlike signal.Ignore, it is not inherited.
//
// SIGPIPE must never be taken as a request to stop: it comes for any descriptor,
// such as the socket of a daemon that has just left.
func SurviveBrokenPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
