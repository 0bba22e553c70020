// Package wire is the private protocol on the daemon's socket.
//
// A message is two big-endian 32-bit lengths, a JSON head and a raw body. A
// client numbers its requests; the daemon answers each with any number of
// interim messages and one final one. Messages numbered 0 expect no answer.
// The first request on a connection is "hello", whose form never changes.
package wire

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// Release is the version of the program.
	Release = "0.3.0"
	// Protocol rises whenever a message changes in a way that breaks a peer.
	Protocol = 1

	maxBody = 64 << 20

	// Patience is how long either side waits for a peer that should be quick.
	Patience = 15 * time.Second
)

// A Message is a request, an answer or a notice.
type Message struct {
	Op   string          `json:"op,omitempty"`
	N    uint64          `json:"n,omitempty"`
	More bool            `json:"more,omitempty"` // an interim answer
	Err  string          `json:"err,omitempty"`
	Data json.RawMessage `json:"data,omitempty"`
	Body []byte          `json:"-"`
}

// Decode reads the message's data into v.
func (m Message) Decode(v any) error {
	if len(m.Data) == 0 || v == nil {
		return nil
	}
	return json.Unmarshal(m.Data, v)
}

// A Conn carries messages. It buffers nothing, so that the one copy of a body
// can be wiped.
type Conn struct {
	net.Conn
	MaxHead int // the largest head that Receive accepts

	// Reserve, if set, may refuse a message before memory is taken for it.
	Reserve func(size int) error

	sending sync.Mutex
}

// Send writes m with data as its Data. After a failed write the connection is
// closed, since half a message may have gone.
func (c *Conn) Send(m Message, data any) (err error) {
	if len(m.Body) > maxBody {
		return fmt.Errorf("the input is larger than the limit of %d MiB", maxBody>>20)
	}
	if data != nil {
		if m.Data, err = json.Marshal(data); err != nil {
			return err
		}
	}
	head, err := json.Marshal(m)
	if err != nil {
		return err
	}
	parts := net.Buffers{binary.BigEndian.AppendUint64(nil, uint64(len(head))<<32|uint64(len(m.Body))), head}
	if len(m.Body) > 0 {
		parts = append(parts, m.Body)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	c.SetWriteDeadline(time.Now().Add(Patience))
	if _, err = parts.WriteTo(c.Conn); err != nil {
		c.Close()
	}
	return err
}

// Receive reads the next message.
func (c *Conn) Receive() (m Message, err error) {
	var lengths [8]byte
	if _, err := io.ReadFull(c.Conn, lengths[:]); err != nil {
		return m, err
	}
	head, body := int(binary.BigEndian.Uint32(lengths[:])), int(binary.BigEndian.Uint32(lengths[4:]))
	if head > c.MaxHead || body > maxBody {
		return m, fmt.Errorf("a message of %d and %d bytes is over the limit", head, body)
	}
	if c.Reserve != nil {
		if err := c.Reserve(head + body); err != nil {
			return m, err
		}
	}
	both := make([]byte, head+body)
	if _, err := io.ReadFull(c.Conn, both); err != nil {
		return m, err
	}
	m.Body = both[head:]
	return m, json.Unmarshal(both[:head], &m)
}

// A Hello opens a connection, and answers that opening.
type Hello struct {
	Protocol int
	Release  string
	System   bool // the daemon is in system mode
	Leaving  bool // the daemon is stepping down for this newer client
}

// NewerThanUs reports whether the sender is of a later release.
func (h Hello) NewerThanUs() bool {
	var theirs, ours [3]int
	fmt.Sscanf(h.Release, "%d.%d.%d", &theirs[0], &theirs[1], &theirs[2])
	fmt.Sscanf(Release, "%d.%d.%d", &ours[0], &ours[1], &ours[2])
	return cmp.Or(h.Protocol-Protocol, theirs[0]-ours[0], theirs[1]-ours[1], theirs[2]-ours[2]) > 0
}
