package terminal

import "syscall"

const (
	getMode = syscall.TIOCGETA
	setMode = syscall.TIOCSETAF
	noKey   = 0xff
)
