package rig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A Client speaks MCP to a door, line by line. Ids are raw JSON: `7` or `"7"`.
type Client struct {
	*Process
	Log string // the toy server's log, if there is one

	reading sync.Mutex // held while the client does not read
	mu      sync.Mutex
	partial []byte
	lines   []string
	replies map[string][]Reply
	changed chan struct{}
	lastID  int
}

// A Reply is the answer to a request.
type Reply struct {
	Line    string // as it came, without the newline
	Text    string // the result's text, or the error's message
	IsError bool   // a tool error, in band
	Failed  bool   // a JSON-RPC error
}

// OK reports whether the reply is neither kind of error.
func (r Reply) OK() bool { return !r.IsError && !r.Failed }

// Proxy starts a door with Config before a toy server of its own, and shakes hands.
func (g *Gate) Proxy() *Client {
	g.T.Helper()
	c := g.RawProxy()
	c.Initialize("2025-06-18")
	return c
}

// RawProxy is Proxy without the handshake. The server first prints the lines given.
func (g *Gate) RawProxy(lines ...string) *Client {
	g.T.Helper()
	log := g.NewLog()
	c := g.Connect(g.Command(append([]string{"--config", g.Config, "--", Toy(g.T), log}, lines...)...))
	c.Log = log
	return c
}

// NewLog makes an empty log for a toy server.
func (g *Gate) NewLog() string {
	g.T.Helper()
	f, err := os.CreateTemp(g.Home, "toy-*.log")
	Check(g.T, err)
	f.Close()
	return f.Name()
}

// Connect starts any MCP stdio server, such as g.Command("sudo").
func (g *Gate) Connect(cmd *exec.Cmd) *Client {
	g.T.Helper()
	c := &Client{replies: map[string][]Reply{}, changed: make(chan struct{})}
	cmd.Stdout = (*clientInput)(c)
	c.Process = g.StartCommand(cmd)
	return c
}

type clientInput Client

func (c *clientInput) Write(b []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	for piece := range bytes.Lines(b) {
		c.partial = append(c.partial, piece...)
		line, whole := bytes.CutSuffix(c.partial, []byte("\n"))
		if !whole {
			continue
		}
		id, reply := parseReply(line)
		c.lines, c.partial = append(c.lines, reply.Line), nil
		c.replies[id] = append(c.replies[id], reply)
		close(c.changed)
		c.changed = make(chan struct{})
	}
	return len(b), nil
}

// parseReply gives no id for a line that is not a reply.
func parseReply(line []byte) (id string, r Reply) {
	var m struct {
		ID     json.RawMessage
		Method string
		Error  *struct{ Message string }
		Result struct {
			IsError bool
			Content []struct{ Text string }
		}
	}
	_ = json.Unmarshal(line, &m) // servers print other things too
	r = Reply{Line: string(line), IsError: m.Result.IsError, Failed: m.Error != nil}
	for _, content := range m.Result.Content {
		r.Text += content.Text
	}
	if r.Failed {
		r.Text = m.Error.Message
	}
	if m.Method != "" {
		return "", r
	}
	return string(m.ID), r
}

// StopReading leaves what the door sends in its pipe, until resume is called.
func (c *Client) StopReading() (resume func()) {
	c.reading.Lock()
	resume = sync.OnceFunc(c.reading.Unlock)
	c.t.Cleanup(resume)
	return resume
}

// Send writes a line and its newline. A dead door shows in the missing reply.
func (c *Client) Send(line string) { _, _ = io.WriteString(c.Stdin, line+"\n") }

// Request sends a request with a new id, which it returns. For params see JSON.
func (c *Client) Request(method string, params any) (id string) {
	c.mu.Lock()
	c.lastID++
	id = strconv.Itoa(1_000_000 + c.lastID)
	c.mu.Unlock()
	c.Send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id, method, JSON(params)))
	return id
}

// Initialize shakes hands as the client "rig 1".
func (c *Client) Initialize(revision string) Reply {
	c.t.Helper()
	r := c.Reply(c.Request("initialize", `{"protocolVersion":"`+revision+`","capabilities":{},"clientInfo":{"name":"rig","version":"1"}}`))
	c.Send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return r
}

// Begin sends a tools/call and returns its id. For args see JSON.
func (c *Client) Begin(tool string, args any) (id string) {
	return c.Request("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, JSON(args)))
}

// Call is Begin and Reply.
func (c *Client) Call(tool string, args any) Reply {
	c.t.Helper()
	return c.Reply(c.Begin(tool, args))
}

// Cancel sends notifications/cancelled.
func (c *Client) Cancel(id string) {
	c.Send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + id + `}}`)
}

// Reply waits for the next reply with that id.
func (c *Client) Reply(id string) Reply {
	c.t.Helper()
	r, ok := c.TryReply(id, Patience)
	if !ok {
		c.t.Fatalf("no reply to %s; standard error:\n%.2000s", id, c.Stderr.String())
	}
	return r
}

// TryReply is a Reply that gives up after limit, or when the door has ended.
func (c *Client) TryReply(id string, limit time.Duration) (Reply, bool) {
	timeout := time.After(limit)
	for {
		over := c.Exited()
		c.mu.Lock()
		replies, changed := c.replies[id], c.changed
		if len(replies) > 0 {
			c.replies[id] = replies[1:]
		}
		c.mu.Unlock()
		if len(replies) > 0 {
			return replies[0], true
		} else if over {
			return Reply{}, false
		}
		select {
		case <-changed:
		case <-c.done:
		case <-timeout:
			return Reply{}, false
		}
	}
}

// Lines returns every line that the door has sent.
func (c *Client) Lines() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.lines)
}

// Sync returns once the server has read all that the door passed on before.
func (c *Client) Sync() {
	c.t.Helper()
	c.Reply(c.Request("ping", `{}`))
}

// Close sends end of file and waits for the door's end.
func (c *Client) Close() Result {
	c.t.Helper()
	c.Stdin.Close()
	return c.Wait()
}

// Received returns all that the toy server has read.
func (c *Client) Received() string {
	c.t.Helper()
	text, err := os.ReadFile(c.Log)
	Check(c.t, err)
	return string(text)
}

// A Run is a call that reached the toy server.
type Run struct{ ID, Tool, Args string }

// Ran returns the calls that have reached the toy server, in order.
func (c *Client) Ran() (runs []Run) {
	c.t.Helper()
	for line := range strings.Lines(c.Received()) {
		var m struct {
			ID     json.RawMessage
			Method string
			Params struct {
				Name      string
				Arguments json.RawMessage
			}
		}
		if _ = json.Unmarshal([]byte(line), &m); m.Method == "tools/call" {
			runs = append(runs, Run{string(m.ID), m.Params.Name, string(m.Params.Arguments)})
		}
	}
	return runs
}

// ServerPID returns the process id of the toy server, or 0 before it has started.
func (c *Client) ServerPID() int {
	text, _ := os.ReadFile(c.Log + ".pid")
	pid, _ := strconv.Atoi(string(text))
	return pid
}

// WantRan fails the test unless the toy server has run just these tools, in order.
func (c *Client) WantRan(tools ...string) {
	c.t.Helper()
	var ran []string
	for _, r := range c.Ran() {
		ran = append(ran, r.Tool)
	}
	if !slices.Equal(ran, tools) {
		c.t.Errorf("the server ran %q, want %q", ran, tools)
	}
}

// WantOK fails the test if the reply is an error.
func (c *Client) WantOK(r Reply) Reply {
	c.t.Helper()
	if !r.OK() {
		c.t.Fatalf("the call failed: %.1000s\nstandard error:\n%.2000s", r.Line, c.Stderr.String())
	}
	return r
}

// WantRefusal fails the test unless the reply is a tool error whose text
// matches the regular expression, in any letter case.
func (c *Client) WantRefusal(r Reply, pattern string) {
	c.t.Helper()
	if !r.IsError || !regexp.MustCompile("(?i)"+pattern).MatchString(r.Text) {
		c.t.Errorf("want a tool error with %#q, got %.1000s", pattern, r.Line)
	}
}
