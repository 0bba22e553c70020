package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"
	"time"
)

// lines yields each line of r, with its line feed, in memory that the next may
// overwrite. For a line above MaxFrame it yields the line's two ends, of equal
// length, and true.
func lines(r io.Reader) iter.Seq2[[]byte, bool] {
	const end, kept = 4096, 4 << 20
	return func(yield func([]byte, bool) bool) {
		in := bufio.NewReaderSize(r, 64<<10)
		var line []byte
		long := false
		for {
			piece, err := in.ReadSlice('\n')
			if need := len(line) + len(piece); need > cap(line) {
				line = slices.Grow(line, min(max(len(piece), 3*len(line)), MaxFrame+in.Size()-len(line)))
			}
			line = append(line, piece...)
			if long || len(bytes.TrimSuffix(line, []byte("\n"))) > MaxFrame {
				line, long = slices.Concat(line[:end], line[len(line)-end:]), true
			}
			if err == bufio.ErrBufferFull {
				continue
			}
			if len(line) > 0 && err != nil && !long {
				line = append(line, '\n') // so that what we write next starts a line
			}
			if len(line) > 0 && !yield(line, long) || err != nil {
				return
			}
			if line, long = line[:0], false; cap(line) > kept {
				line = nil
			}
		}
	}
}

// frames yields what a client sends, less its blank lines.
func frames(client io.Reader) iter.Seq2[*frame, []byte] {
	return func(yield func(*frame, []byte) bool) {
		for line, long := range lines(client) {
			switch line = bytes.Clone(line); {
			case long && !yield(longFrame(line), nil):
				return
			case !long && len(skipSpace(line)) > 0 && !yield(readFrame(line), line):
				return
			}
		}
	}
}

// A lineWriter keeps the lines of several goroutines apart.
type lineWriter struct {
	sync.Mutex
	w    io.Writer
	gone func() // if set, hears of a failed write
}

// send writes one of our own messages. A client that has gone needs no answer.
func (w *lineWriter) send(message []byte) {
	w.Lock()
	defer w.Unlock()
	if _, err := w.w.Write(append(message, '\n')); err != nil && w.gone != nil {
		w.gone()
	}
}

// A Result is a tool's answer.
type Result struct {
	Text       string
	Structured any // optional
	IsError    bool
}

// MarshalJSON returns the result as it stands in a response, in a form that
// suits every revision of the protocol.
func (r Result) MarshalJSON() ([]byte, error) {
	result := map[string]any{
		"resultType": "complete",
		"content":    []map[string]string{{"type": "text", "text": r.Text}},
		"isError":    r.IsError,
	}
	if r.Structured != nil {
		result["structuredContent"] = r.Structured
	}
	return json.Marshal(result)
}

func resultReply(id []byte, result any) []byte {
	body, err := json.Marshal(result)
	if err != nil {
		return errorReply(id, codeInternal, err.Error())
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`, id, body)
}

func errorReply(id []byte, code int, message string) []byte {
	quoted, _ := json.Marshal(message)
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`, id, code, quoted)
}

// KeepAlive sends progress, now and every few seconds, if the client asked for
// it: some clients give up on a silent call. None is sent after stop returns.
func (r *Request) KeepAlive(message string) (stop func()) {
	if r.progressToken == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var sending sync.WaitGroup
	quoted, _ := json.Marshal(message)
	sending.Go(func() {
		for ctx.Err() == nil {
			// Progress must rise, and the server's own may follow ours: stay tiny.
			r.out.send(fmt.Appendf(nil,
				`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":0.%06d,"message":%s}}`,
				r.progressToken, r.beats.Add(1), quoted))
			select {
			case <-ctx.Done():
			case <-time.After(2 * time.Second):
			}
		}
	})
	return func() { cancel(); sending.Wait() }
}
