package fuzz

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/daemonsudo/daemonsudo/fuzz/internal/botapi"
	"github.com/daemonsudo/daemonsudo/fuzz/internal/rig"
)

// fakeNotifier makes a program that logs its arguments, a line for each run,
// and then runs more. It returns the program and a reader of that log.
func fakeNotifier(g *rig.Gate, name, more string) (string, func() string) {
	// The shell writes it: a file that this process has open could not be run.
	program, log := filepath.Join(g.Dir, name), filepath.Join(g.Dir, "notified")
	script := fmt.Sprintf("#!/bin/sh\n%s\nline=$(printf '[%%s]' \"$@\"); printf '%%s\\n' \"$line\" >>%s\n", more, log)
	rig.Check(g.T, g.Program("sh", "-c", `printf %s "$1" >"$0" && chmod +x "$0"`, program, script).Run())
	return program, func() string {
		text, _ := os.ReadFile(log)
		return string(text)
	}
}

func notifyPolicy(argv ...string) string {
	return "channels:\n  web: {port: 0}\n  notify: " + rig.JSON(argv) + "\n"
}

func TestNotifyGetsAPlainSummaryAndNoSecret(t *testing.T) {
	g, api := tgGate(t, "", tgOwner)
	program, notified := fakeNotifier(g, "notifier", "env >"+filepath.Join(g.Dir, "environment"))
	g.SetPolicy(tgPolicy(api.URL, "", tgOwner) + "  notify: " + rig.JSON([]string{program, "two words", "$HOME"}))
	g.Serve("--config", g.Config) // which has the bot token in its own environment
	c := g.Proxy()
	c.Begin(`--icon=<b>&$(id)#(id)%s\074`, `{"path":"an-argument"}`)
	c.Link()
	rig.Eventually(t, "the notifier", func() bool { return notified() != "" })
	if !regexp.MustCompile(`^\[two words\]\[\$HOME\]\[approval needed: --icon[\w.-]+ on [\w.-]+\]\n$`).MatchString(notified()) {
		t.Errorf("the notifier got %q", notified())
	}
	mustBeInNoFile(t, g.Dir, botapi.Secret)
}

func TestNotifyBurstStartsFewProcesses(t *testing.T) {
	t.Parallel()
	g := rig.New(t, "")
	program, notified := fakeNotifier(g, "notifier", "")
	g.SetPolicy(notifyPolicy(program))
	c, began := g.Proxy(), time.Now()
	const calls = 200
	for i := range calls {
		c.Begin("write_x", fmt.Sprintf(`{"n":%d}`, i))
	}
	rig.Eventually(t, "each call to be counted in a notification", func() bool {
		text := notified()
		n := strings.Count(text, "\n")
		for _, more := range regexp.MustCompile(`and (\d+) more`).FindAllStringSubmatch(text, -1) {
			others, _ := strconv.Atoi(more[1])
			n += others
		}
		return n == calls
	})
	if runs := strings.Count(notified(), "\n"); runs > 1+int(time.Since(began).Seconds()) {
		t.Errorf("%d processes in %v", runs, time.Since(began))
	}
}

func TestNotifyFailureHoldsNothingUp(t *testing.T) {
	t.Parallel()
	g := rig.New(t, notifyPolicy("/no/such/notifier"))
	c := g.Proxy()
	id := c.Begin("write_x", `{}`)
	rig.Eventually(t, "the failure in the log", func() bool { return strings.Contains(g.Log(), "/no/such/notifier") })
	if rig.Decide(t, c.Link(), "approve"); !c.Reply(id).OK() {
		t.Error("refused")
	}
}

func TestNotifyDesktopOnlyWhileNobodyAttends(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("stands in for notify-send")
	}
	t.Parallel()
	g := rig.New(t, "defaults: approve")
	_, notified := fakeNotifier(g, "notify-send", "")
	g.Env = append(g.Env, "PATH="+g.Dir+":"+os.Getenv("PATH"))
	c := g.Proxy()
	term := g.Terminal("approve")
	term.Expect("Waiting for calls")
	c.Begin("attended", `{}`)
	term.Expect(termPrompt)
	term.Type("\x03")
	term.Wait()

	rig.Eventually(t, "a notification", func() bool { // the daemon may take a moment to miss the terminal
		c.Begin("alone", `{}`)
		return notified() != ""
	})
	mustHold(t, notified(), "[daemonsudo][approval needed: alone")
	mustLack(t, notified(), "attended")
}

// pingServer returns an address, and the bodies that are posted to it.
func pingServer(t *testing.T, answer func(*http.Request)) (string, chan string) {
	pings := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		pings <- string(body)
		answer(r)
	}))
	t.Cleanup(server.Close)
	return server.URL, pings
}

func TestTelemetryPostsVersionAndIDOnce(t *testing.T) {
	t.Parallel()
	url, pings := pingServer(t, func(r *http.Request) { <-r.Context().Done() }) // and never answers
	g := rig.New(t, "defaults: auto\ntelemetry: true\ntelemetry_url: "+url)
	for range 3 {
		if r := g.Proxy().Call("read_x", `{}`); !r.OK() {
			t.Fatal(r.Line)
		}
		rig.Eventually(t, "the ping", func() bool { return len(pings) > 0 })
		g.Must("stop")
	}
	var ping map[string]string
	rig.Check(t, json.Unmarshal([]byte(<-pings), &ping))
	if len(pings) != 0 || len(ping) != 2 || len(ping["anon_id"]) != 32 || ping["version"] == "" {
		t.Errorf("%v, and %d more pings", ping, len(pings))
	}
	mustHold(t, g.Must("version"), ping["version"])
}

func TestTelemetryNeedsBothSettings(t *testing.T) {
	t.Parallel()
	url, pings := pingServer(t, func(*http.Request) {})
	for policy, says := range map[string]string{"telemetry_url: " + url: "", "telemetry: true": "nothing is sent"} {
		g := rig.New(t, "defaults: auto\n"+policy)
		c := g.Proxy()
		c.Call("read_x", `{}`)
		c.Stderr.Expect(says)
		g.Must("stop")
		if _, err := os.Stat(filepath.Join(filepath.Dir(g.DB), "gate.telemetry")); err == nil || len(pings) > 0 {
			t.Errorf("%s: a ping was tried", policy)
		}
	}
}
