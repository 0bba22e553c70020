// Package approve holds the calls that wait for a person, and the card that
// shows one. Its sub-packages are the channels.
//
// A channel draws [Card.Lines] and passes what the person said to
// [Queue.Decide]. It vouches only for the sender: a uid, a Telegram id, or
// possession of a link. Whether that sender may decide, and whether the call
// is decided by it, is settled in Decide alone:
//
//	channel   user mode                       system mode
//	web       as "web"                        never
//	terminal  by name, else as "uid:N"        people only, and not the uid that asked
//	telegram  allowed users, by name or id    allowed users who are people
//	passkey   people, by name                 people, by name
//
// A call that needs several approvers counts each named person's yes once and
// nobody else's. One no ends any call. Every call has exactly one [Outcome].
package approve

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/daemonsudo/daemonsudo/ledger"
)

const (
	maxCalls = 1000
	maxBytes = 256 << 20 // of the waiting calls' arguments
	shares   = 4         // in system mode one uid gets a quarter of both
)

// ErrNotPending is the answer to a decision that comes too late, or for an
// unknown id.
var ErrNotPending = errors.New("that call is not waiting")

// A Queue is the waiting calls and password prompts of one daemon.
type Queue struct {
	mu        sync.Mutex
	waiting   []*Pending // oldest first
	ended     []*Pending // the last maxCalls, less their arguments
	prompts   []*prompt
	attendees int
	changed   chan struct{}
}

// NewQueue returns an empty queue.
func NewQueue() *Queue { return &Queue{changed: make(chan struct{})} }

// Add makes a call wait until it is decided, cancelled or past c.Deadline.
func (q *Queue) Add(c Card, a Audience) (*Pending, error) {
	p := &Pending{Card: c, Audience: a, Token: rand.Text(), queue: q, size: len(c.arguments()),
		state: &state{done: make(chan struct{}), receipted: make(chan struct{})}}
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.roomFor(p); err != nil {
		return nil, err
	}
	q.waiting = append(q.waiting, p)
	p.timer = time.AfterFunc(time.Until(c.Deadline), func() { p.end(Outcome{Decision: ledger.Timeout}) })
	q.announce()
	return p, nil
}

func (q *Queue) roomFor(p *Pending) error {
	const advice = "\ntry again when some have been decided"
	bytes, ownBytes, ownCalls := p.size, p.size, 0
	for _, other := range q.waiting {
		bytes += other.size
		if other.Card.UID == p.Card.UID {
			ownBytes += other.size
			ownCalls++
		}
	}
	switch {
	case len(q.waiting) >= maxCalls:
		return errors.New("the limit of 1,000 pending calls is reached" + advice)
	case bytes > maxBytes:
		return fmt.Errorf("the limit of %d MiB of arguments in pending calls is reached"+advice, maxBytes>>20)
	case p.Audience.System && (ownCalls >= maxCalls/shares || ownBytes > maxBytes/shares):
		return fmt.Errorf("the limit of %d pending calls or %d MiB for one account is reached"+advice, maxCalls/shares, maxBytes/shares>>20)
	}
	return nil
}

// List returns the waiting calls, oldest first.
func (q *Queue) List() []*Pending {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.waiting)
}

// Recall returns the call with that id, or nil. It also finds one that ended
// lately, so that a late approver can be told how. The card of such a call has
// no arguments.
func (q *Queue) Recall(id string) *Pending {
	q.mu.Lock()
	defer q.mu.Unlock()
	if p := find(q.waiting, id); p != nil {
		return p
	}
	return find(q.ended, id)
}

func find(list []*Pending, id string) *Pending {
	for _, p := range list {
		if p.Card.ID == id {
			return p
		}
	}
	return nil
}

// Changed returns a channel that is closed at the next change to the calls,
// their yeses, the prompts or the attendance. Take it before reading those.
func (q *Queue) Changed() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.changed
}

// announce needs q.mu.
func (q *Queue) announce() {
	close(q.changed)
	q.changed = make(chan struct{})
}

// Attend notes that a person is watching a place where a password can be
// typed, until leave is called.
func (q *Queue) Attend() (leave func()) {
	add := func(n int) {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.attendees += n
		q.announce()
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

// Attended reports whether a terminal is attached or a signed-in queue page
// is open on this machine.
func (q *Queue) Attended() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.attendees > 0
}
