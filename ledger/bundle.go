package ledger

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const bundleSchema = "daemonsudo/bundle/v1"

// maxLine is above the longest receipt: a frame of 64 MiB, of which every
// number may grow and be listed as altered.
const maxLine = 1 << 30

// A header opens a bundle. Nothing in it is signed: it says what to expect.
type header struct {
	ChainID string `json:"chain_id"`
	First   int64  `json:"first"`
	Last    int64  `json:"last,omitempty"` // 0 in a stream that follows the ledger
	Schema  string `json:"schema"`
}

type policyText struct {
	Hash string `json:"hash"`
	Text string `json:"text"`
}

// line wraps canonical JSON as a bundle's line of the given kind. Receipts
// stand unwrapped.
func line(kind string, value []byte) []byte { return fmt.Appendf(nil, "{%q:%s}\n", kind, value) }

// VerifyBundle checks what Export wrote, or several such exports that follow
// one another. If they are not valid, the error is an *Invalid.
func VerifyBundle(in io.Reader, o VerifyOptions) (*Report, error) {
	return verify(o, func(emit func(*item) error) error { return readBundle(in, emit) })
}

func readBundle(in io.Reader, emit func(*item) error) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	begun := false
	for n := 1; lines.Scan(); n++ {
		text := bytes.Trim(lines.Bytes(), "\ufeff \t\r")
		if len(text) == 0 {
			continue
		}
		it, err := parseLine(bytes.Clone(text))
		if !begun && (err != nil || it.header == nil) {
			return invalid(0, "line %d is not a bundle's header, {\"bundle\":…}\ngive the file as \"daemonsudo export\" wrote it: UTF-8, one object a line, not reformatted", n)
		} else if err != nil {
			return invalid(0, "line %d: %v", n, err)
		}
		begun = true
		if err := emit(it); err != nil {
			return err
		}
	}
	return lines.Err()
}

func parseLine(text []byte) (*item, error) {
	key, value, _ := bytes.Cut(text, []byte(":"))
	value, closed := bytes.CutSuffix(value, []byte("}"))
	// exact decodes value, which must be in its one spelling.
	exact := func(v any) bool {
		return closed && json.Unmarshal(value, v) == nil && bytes.Equal(mustEncode(v), value)
	}
	switch string(key) {
	case `{"bundle"`:
		var h header
		if !exact(&h) || h.Schema != bundleSchema || h.First < 1 || h.Last < 0 {
			return nil, errors.New("a malformed header, or one of an unknown version")
		}
		return &item{header: &h}, nil
	case `{"key"`:
		var s string
		ok := exact(&s)
		public, err := parseKey(s)
		if !ok || err != nil {
			return nil, errors.New("a malformed key")
		}
		return &item{key: &public}, nil
	case `{"policy"`:
		var p policyText
		if !exact(&p) {
			return nil, errors.New("a malformed policy text")
		}
		return &item{policy: &p}, nil
	case `{"checkpoint"`:
		if closed {
			return &item{checkpoint: value}, nil
		}
	case `{"handover"`:
		if closed {
			return &item{receipt: value, isHandover: true}, nil
		}
	}
	return &item{receipt: text}, nil
}
