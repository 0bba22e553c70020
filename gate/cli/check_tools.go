package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/daemonsudo/daemonsudo/gate/internal/host"
	"github.com/daemonsudo/daemonsudo/mcp"
)

const (
	listTimeout = 2 * time.Minute // npx may have to download the server first
	maxPages    = 1000
)

// listTools starts an MCP server, asks for the names of its tools, and ends
// it. It calls none of them.
func listTools(argv, environ []string) ([]string, error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, listTimeout, fmt.Errorf("no answer within %v", listTimeout))
	defer cancel()

	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Stderr = environ, os.Stderr
	host.LeadGroup(cmd)
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the server: %w", err)
	}
	defer endServer(cmd, in)

	s := &listSession{in: json.NewEncoder(in), out: bufio.NewScanner(out)}
	s.out.Buffer(nil, mcp.MaxFrame)
	done := make(chan error, 1)
	go func() { done <- s.list() }()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list the tools of %s: %w\nit must be an MCP server that speaks on standard input and output", argv[0], err)
	}
	return s.tools, nil
}

// endServer gives the server a moment to leave by itself, then ends it and all
// that it started.
func endServer(cmd *exec.Cmd, in io.Closer) {
	in.Close()
	late := time.AfterFunc(time.Second, func() { cmd.Process.Kill() })
	defer late.Stop()
	cmd.Wait()
	host.SignalGroup(cmd.Process.Pid, syscall.SIGKILL)
}

type object = map[string]any

// A listSession is the least of an MCP client.
type listSession struct {
	in     *json.Encoder
	out    *bufio.Scanner
	lastID int
	tools  []string
}

// A serverError is a JSON-RPC error.
type serverError struct{ Message string }

func (e *serverError) Error() string { return fmt.Sprintf("it answered %.200q", e.Message) }

func (s *listSession) list() error {
	// The older handshake goes first: some servers end on a method that they
	// do not know, while one that has no "initialize" answers with an error.
	client, params := object{"name": "daemonsudo", "version": "check"}, object{}
	err := s.request("initialize", object{"protocolVersion": "2025-11-25", "capabilities": object{}, "clientInfo": client}, new(any))
	if errors.As(err, new(*serverError)) {
		params["_meta"] = object{
			"io.modelcontextprotocol/protocolVersion":    "2026-07-28",
			"io.modelcontextprotocol/clientInfo":         client,
			"io.modelcontextprotocol/clientCapabilities": object{},
		}
	} else if err != nil {
		return err
	} else {
		s.send(object{"method": "notifications/initialized"})
	}
	for range maxPages {
		var page struct {
			Tools      []struct{ Name string }
			NextCursor string
		}
		if err := s.request("tools/list", params, &page); err != nil {
			return err
		}
		for _, tool := range page.Tools {
			s.tools = append(s.tools, tool.Name)
		}
		if page.NextCursor == "" {
			return nil
		}
		params["cursor"] = page.NextCursor
	}
	return fmt.Errorf("its list goes on past %d pages", maxPages)
}

// send leaves a server that has gone to be noticed by the next read.
func (s *listSession) send(message object) {
	message["jsonrpc"] = "2.0"
	s.in.Encode(message)
}

func (s *listSession) request(method string, params object, result any) error {
	s.lastID++
	s.send(object{"id": s.lastID, "method": method, "params": params})
	for s.out.Scan() {
		var m struct {
			ID, Result json.RawMessage
			Method     string
			Error      *serverError
		}
		switch {
		case json.Unmarshal(s.out.Bytes(), &m) != nil || m.ID == nil: // start-up text, or a notification
		case m.Method == "ping":
			s.send(object{"id": m.ID, "result": object{}})
		case m.Method != "":
			s.send(object{"id": m.ID, "error": object{"code": -32601, "message": "method not found"}})
		case string(m.ID) != fmt.Sprint(s.lastID):
		case m.Error != nil:
			return m.Error
		default:
			return json.Unmarshal(m.Result, result)
		}
	}
	if err := s.out.Err(); err != nil {
		return err
	}
	return fmt.Errorf("it ended before it answered %s", method)
}
