package policy

import (
	"errors"
	"path"
	"strings"

	"github.com/daemonsudo/daemonsudo/policy/internal/shell"
)

// SplitArgv splits the command of a sudo_exec call into a program and its
// arguments. Quotes and backslashes work as in a shell. No shell runs the
// result, so a pipe, list, redirection, assignment, variable or wildcard is an
// error, whose second line says how to rephrase. No error quotes the command.
func SplitArgv(command string) ([]string, error) {
	argv, err := shell.Split(command)
	switch {
	case err != nil:
		return nil, err
	case strings.EqualFold(path.Base(argv[0]), "sudo"):
		return nil, errors.New("the command begins with sudo\nleave that out: it runs as root already")
	case strings.HasPrefix(argv[0], "-"):
		return nil, errors.New("the command begins with an option\nbegin with the program; sudo's own options cannot be set")
	case strings.Contains(argv[0], "="):
		// sudo would take it as a variable, and run the next word.
		return nil, errors.New("the program's name holds =\nto set a variable, write env NAME=value PROGRAM")
	}
	return argv, nil
}
