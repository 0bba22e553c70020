package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// Appended receipts gather for a moment, because a commit of records alone
	// writes one page and a commit of receipts writes five and signs a
	// checkpoint. A finished call's record is on disk meanwhile.
	rideAfter  = 3 * time.Millisecond // from then they go with the next record
	flushAfter = 5 * time.Millisecond // by then they go alone

	retryAfter = 250 * time.Millisecond // after a failed commit
	foldAfter  = time.Second            // of quiet, before the WAL is folded in
)

// A Store is the one writer of a ledger. Its methods may be called at once.
type Store struct {
	files   files
	secret  []byte // from which salts are derived
	chainID string
	notices []string
	held    []Held

	writing sync.Mutex // held for a whole commit; taken before mu
	lock    *os.File
	db      *writer          // nil while the files are unusable
	rows    map[string]int64 // the row of each open record, by ID
	lastRow int64

	mu         sync.Mutex
	key        *signer // changed under both locks, as is head
	head       link    // the last receipt committed
	tip        link    // the last receipt in queue, or head
	queue      []*entry
	next       *batch            // the commit that callers can still join
	kept       map[string]bool   // hashes of the policies given to KeepPolicy
	unwritten  map[string]string // those of them that await a commit
	missed     gap
	err        error
	closed     bool
	flushTimer *time.Timer
	foldTimer  *time.Timer
}

// An entry is a signed receipt that awaits its commit.
type entry struct {
	link
	id, ts, server, tool, decision string
	json                           []byte
	event                          bool
	gap                            *gap // what a gap event counts
	queued                         time.Time
	done                           func(seq int64, hash string)
}

// A record stands for a call until the call has its receipt.
type record struct {
	id, hold string
	json     []byte
	row      int64
}

// A batch is one commit, shared by all callers that arrive while the one
// before it is being written.
type batch struct {
	records []record
	flush   bool // take the queued receipts, however young
	done    chan struct{}
	err     error
}

// A Held is a record that has outlived a restart.
type Held struct {
	Receipt *Receipt
	Hold    string
}

// Notices returns what Open must tell the user.
func (s *Store) Notices() []string { return s.notices }

// Held returns the records with a hold that Open found, oldest first.
func (s *Store) Held() []Held { return s.held }

// ChainID returns the identity of the chain.
func (s *Store) ChainID() string { return s.chainID }

// Key returns the public key in use, as "ed25519:HEX".
func (s *Store) Key() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.key.public.String()
}

// Head returns the number of the last receipt on disk.
func (s *Store) Head() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.head.seq
}

// Err returns why the last write failed, or nil if it did not.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// KeepPolicy returns the gate_hash of a policy's text. The text is stored
// once, with the next commit.
func (s *Store) KeepPolicy(text []byte) (gateHash string) {
	gateHash = Hash(text)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.kept[gateHash] {
		s.kept[gateHash], s.unwritten[gateHash] = true, string(text)
	}
	return gateHash
}

// Record puts on disk the receipt that will stand if nothing more is heard of
// a call, replacing any record with r's ID. The call may run only if Record
// returns nil. The next Open turns the record into its receipt, unless hold
// is set: then Held returns it.
func (s *Store) Record(r *Receipt, hold string) error {
	if r.ID == "" {
		r.ID = NewID()
	}
	text, err := json.Marshal(r)
	if err != nil {
		return fmt.Errorf("cannot record the call: %w", err)
	}
	return s.commit(&record{id: r.ID, hold: hold, json: text})
}

// Append signs a copy of r and queues it. Within a few milliseconds it is
// committed, in the transaction that deletes the record with its ID, and then
// done is called, if it is not nil; done must not block.
//
// While the ledger cannot be written, events and receipts with a record are
// kept and retried. Others are dropped, and counted as by Missed.
func (s *Store) Append(r *Receipt, done func(seq int64, hash string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	if len(s.queue) == 0 {
		s.flushTimer.Reset(flushAfter)
	}
	s.enqueue(*r, &entry{done: done})
}

// Missed counts n calls that were refused with no receipt. They are written
// as one gap event as soon as the ledger can be written.
func (s *Store) Missed(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); n > 0 {
		s.miss(gap{n, now, now})
	}
}

// Flush commits now what has been appended.
func (s *Store) Flush() error { return s.commit(nil) }

// Close flushes, folds the WAL in and gives up the ledger.
func (s *Store) Close() error {
	err := s.Flush()
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	s.closed = true
	s.flushTimer.Stop()
	s.foldTimer.Stop()
	s.mu.Unlock()
	s.disconnect()
	s.lock.Close()
	if errors.Is(err, errClosed) {
		return nil
	}
	return err
}

var errClosed = errors.New("the ledger is closed\ntry the call again")

// miss adds g to the gap that awaits its event. It needs mu.
func (s *Store) miss(g gap) {
	if s.missed.calls == 0 {
		s.flushTimer.Reset(flushAfter)
	}
	s.missed.add(g)
}

// enqueue signs r as the receipt after the tip. It needs mu.
func (s *Store) enqueue(r Receipt, e *entry) {
	if e.queued.IsZero() {
		e.queued = time.Now()
	}
	if err := s.prepare(e, r, s.tip); err != nil {
		s.miss(gap{1, e.queued, e.queued})
		return
	}
	s.queue, s.tip = append(s.queue, e), e.link
}

// prepare fills e with r, signed as the receipt after prev.
func (s *Store) prepare(e *entry, r Receipt, prev link) (err error) {
	if r.ID == "" {
		r.ID = NewID()
	}
	if r.ArgsRedacted == nil {
		r.ArgsRedacted = json.RawMessage("{}")
	}
	if r.ArgsHash == "" {
		r.ArgsHash = HashJSON(r.ArgsRedacted)
	}
	if r.GateHash == "" {
		r.GateHash = noPolicy
	}
	r.ChainID, r.TS = s.chainID, Time(e.queued)
	// The columns must equal the JSON, where bad UTF-8 becomes U+FFFD.
	r.Server, r.Tool = string([]rune(r.Server)), string([]rune(r.Tool))
	if e.json, err = s.key.seal(&r, prev); err != nil {
		return err
	}
	e.link = link{r.Seq, Hash(e.json)}
	e.id, e.ts, e.server, e.tool, e.decision, e.event = r.ID, r.TS, r.Server, r.Tool, r.Decision, r.Kind != ""
	return nil
}

// rechain signs the queue again on top of the head, less the entries that
// drop selects. It needs mu.
func (s *Store) rechain(drop func(*entry) bool) {
	old := s.queue
	s.queue, s.tip = nil, s.head
	for _, e := range slices.DeleteFunc(old, drop) {
		var r Receipt
		json.Unmarshal(e.json, &r) // our own encoding of a Receipt
		s.enqueue(r, e)
	}
}
