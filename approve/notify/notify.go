// Package notify tells a person that a call waits, by running a program with
// a one-line summary as its last argument.
//
// The summary names the tool and the server and nothing else: no argument, no
// link and no token. It starts with our own words, and holds no character that
// a shell, a markup reader or a format string gives a meaning to.
//
// Each command runs once at a time, with a pause after it. The calls that come
// meanwhile share the next run, so a burst of any size starts few processes.
package notify

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/daemonsudo/daemonsudo/approve"
)

const (
	pause    = time.Second
	runLimit = 10 * time.Second
	maxName  = 64
)

var (
	mu sync.Mutex
	// backlog has an entry for each command that is running or pausing: the
	// calls that its next run is about.
	backlog = map[string][]*approve.Pending{}
)

// Send announces p with the command argv. Without one it uses the desktop's
// notifier, if there is one and no approver is attending. It never blocks.
func Send(argv []string, p *approve.Pending, attended bool) {
	if len(argv) == 0 {
		if argv = desktop(); attended || argv == nil {
			return
		}
	}
	key := strings.Join(argv, "\x00")
	mu.Lock()
	defer mu.Unlock()
	calls, busy := backlog[key]
	backlog[key] = append(slices.DeleteFunc(calls, closed), p)
	if !busy {
		go announce(key, argv)
	}
}

// announce runs the command until none of its calls is left.
func announce(key string, argv []string) {
	for {
		mu.Lock()
		calls := slices.DeleteFunc(backlog[key], closed)
		if len(calls) == 0 {
			delete(backlog, key)
			mu.Unlock()
			return
		}
		backlog[key] = nil
		mu.Unlock()
		if err := run(argv, summary(&calls[0].Card, len(calls)-1)); err != nil {
			log.Printf("the notifier %q failed: %v", argv[0], err)
		}
		time.Sleep(pause)
	}
}

func closed(p *approve.Pending) bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}

// desktop returns the command of the system's notifier, or nil.
var desktop = sync.OnceValue(func() []string {
	argv := []string{"notify-send", "daemonsudo"}
	if runtime.GOOS == "darwin" {
		argv = []string{"osascript", "-e", "on run argv", "-e", `display notification (item 1 of argv) with title "daemonsudo"`, "-e", "end run"}
	}
	if _, err := exec.LookPath(argv[0]); err != nil {
		return nil
	}
	return argv
})

func run(argv []string, summary string) error {
	ctx, cancel := context.WithTimeout(context.Background(), runLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], slices.Concat(argv[1:], []string{summary})...)
	cmd.Env = environment()
	return cmd.Run()
}

// environment returns the variables that a notifier needs. They are picked by
// name because a bot token may be in a variable of any other name.
func environment() []string {
	env := []string{}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		switch strings.ToUpper(name) {
		case "HOME", "PATH", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE",
			"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
			"DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME":
			env = append(env, entry)
		}
	}
	return env
}

func summary(first *approve.Card, others int) string {
	text := "approval needed: " + plain(first.Tool)
	if first.Server != "" {
		text += " on " + plain(first.Server)
	}
	if others > 0 {
		text += fmt.Sprintf(", and %d more", others)
	}
	return text
}

// plain returns the start of a name as one word, with "_" for each character
// that is not a letter, a digit, "-" or ".".
func plain(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '.' {
			return r
		}
		return '_'
	}, fmt.Sprintf("%.*s", maxName, name))
}
