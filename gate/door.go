package gate

import (
	"context"
	"errors"
	"sync"

	"github.com/daemonsudo/daemonsudo/approve"
	"github.com/daemonsudo/daemonsudo/ledger"
	"github.com/daemonsudo/daemonsudo/policy"
)

const proxyDoor, hookDoor, sudoDoor = "proxy", "hook", "sudo"

// A Door is one connected door, as the gate knows it. It can ask, and complete
// its own calls.
type Door struct {
	gate    *Gate
	kind    string
	uid     int
	servers func() []*policy.Policy

	open  context.Context
	close context.CancelCauseFunc
	busy  sync.WaitGroup // calls being decided, and knocks

	running  map[string]*call // by receipt id
	outcomes int              // how many the door has reported
	reported chan struct{}    // closed at the next one
	left     []*knock         // cards that live on with no caller waiting
	retries  []retry
}

// Attach opens a door of the given kind for an account. servers returns the
// policies of that account's wrapped servers.
func (g *Gate) Attach(kind string, uid int, servers func() []*policy.Policy) (*Door, error) {
	if kind != proxyDoor && kind != hookDoor && kind != sudoDoor {
		return nil, errors.New("no such kind of door")
	}
	d := &Door{gate: g, kind: kind, uid: uid, servers: servers, running: map[string]*call{}, reported: make(chan struct{})}
	d.open, d.close = context.WithCancelCause(context.Background())
	return d, nil
}

func (d *Door) enter() bool {
	d.gate.mu.Lock()
	defer d.gate.mu.Unlock()
	if d.open.Err() != nil {
		return false
	}
	d.busy.Add(1)
	return true
}

// Close voids the door's waiting calls, and closes its running ones as unknown.
// A hook's calls stay held: their outcome comes through another door.
func (d *Door) Close(why error) {
	d.gate.mu.Lock()
	d.close(why)
	d.gate.mu.Unlock()
	d.busy.Wait()
	d.gate.mu.Lock()
	defer d.gate.mu.Unlock()
	for id, c := range d.running {
		d.gate.end(c, Outcome{Reason: why.Error()})
		delete(d.running, id)
	}
}

// track remembers a running call until its outcome comes.
func (d *Door) track(c *call) {
	d.gate.mu.Lock()
	defer d.gate.mu.Unlock()
	c.args = ledger.Redacted{}
	if d.kind == hookDoor {
		d.hold(c)
	} else {
		d.running[c.receipt.ID] = c
	}
}

// Complete reports the outcome of a call that this door was allowed to run.
func (d *Door) Complete(id string, o Outcome) error {
	d.gate.mu.Lock()
	defer d.gate.mu.Unlock()
	d.outcomes++
	close(d.reported)
	d.reported = make(chan struct{})

	c := d.running[id]
	delete(d.running, id)
	if d.kind == hookDoor {
		c = d.gate.release(func(h *call) bool { return h.receipt.ID == id && h.door == d })
	}
	if c == nil {
		return errors.New("this door has no such running call")
	}
	if o.InputRequired && !o.NotRun && c.receipt.Decision == ledger.Approved {
		d.allowRetry(c)
	}
	d.gate.end(c, o)
	return nil
}

// awaitOutcomes waits for the outcomes that a door had yet to send when it
// asked, so that receipts keep the order of the calls.
func (d *Door) awaitOutcomes(ctx context.Context, n int) {
	for {
		d.gate.mu.Lock()
		have, due, next := d.outcomes, len(d.running), d.reported
		d.gate.mu.Unlock()
		if have >= n || due == 0 {
			return
		}
		select {
		case <-next:
		case <-ctx.Done():
			return
		}
	}
}

// ClaimMissed records a door's word, which in system mode is no more than that,
// for calls that it refused while it had no daemon.
func (d *Door) ClaimMissed(n int) {
	d.gate.store.Append(ledger.ClaimedGapEvent(n, d.uid), nil)
}

// Approved returns the card of a running call of this door that a person approved.
func (d *Door) Approved(id string) (approve.Card, bool) {
	d.gate.mu.Lock()
	defer d.gate.mu.Unlock()
	if c := d.running[id]; c != nil && c.pending != nil {
		return c.pending.Card, true
	}
	return approve.Card{}, false
}
