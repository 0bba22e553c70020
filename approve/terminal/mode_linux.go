package terminal

import "syscall"

const (
	getMode = syscall.TCGETS
	setMode = syscall.TCSETS + 2 // TCSETSF, which package syscall lacks on some architectures
	noKey   = 0
)
