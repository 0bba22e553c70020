package approve

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/daemonsudo/daemonsudo/ledger"
)

// An Outcome is how a call's wait ended.
type Outcome struct {
	Decision string            // ledger.Approved, Denied, Timeout or Error
	Reason   string            // the denier's words, or why the call was cancelled
	For      time.Duration     // the grant that came with the yes, or 0
	By       []ledger.Approver // the yeses, or the one no
}

// A Pending is a call in a Queue. Its exported fields never change.
type Pending struct {
	Card     Card
	Audience Audience
	Token    string // the secret in its link

	queue *Queue
	size  int
	*state
}

// state is guarded by the queue's mutex.
type state struct {
	timer     *time.Timer
	yeses     []ledger.Approver
	outcome   Outcome
	done      chan struct{}
	unspent   string
	receipt   string
	receipted chan struct{}
}

// Done returns a channel that is closed once the call has its outcome.
func (p *Pending) Done() <-chan struct{} { return p.done }

// Outcome returns the outcome, which is zero while the call waits.
func (p *Pending) Outcome() Outcome {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	return p.outcome
}

// Yeses returns those who have said yes so far.
func (p *Pending) Yeses() []ledger.Approver {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	return slices.Clone(p.yeses)
}

// Cancel ends the wait with the decision ledger.Error, unless it has ended.
func (p *Pending) Cancel(reason string) { p.end(Outcome{Decision: ledger.Error, Reason: reason}) }

func (p *Pending) end(o Outcome) {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	p.endLocked(o)
}

// endLocked gives the call its outcome. The first one stands.
func (p *Pending) endLocked(o Outcome) {
	if p.outcome.Decision != "" {
		return
	}
	p.outcome = o
	p.timer.Stop()
	p.timer = nil // it refers to p, and so to the arguments
	close(p.done)

	q := p.queue
	q.waiting = slices.DeleteFunc(q.waiting, func(other *Pending) bool { return other == p })
	if len(q.ended) == maxCalls {
		q.ended = slices.Delete(q.ended, 0, 1)
	}
	remains := *p
	remains.Card = Card{ID: p.Card.ID, Tool: clip(p.Card.Tool), Server: clip(p.Card.Server), UID: p.Card.UID}
	q.ended = append(q.ended, &remains)
	q.announce()
}

// clip returns enough of a name for Summary, and lets go of the rest.
func clip(name string) string { return strings.Clone(name[:min(len(name), 400)]) }

// Unspent tells the cards of an approved call why it did not run after all.
// Call it before Receipted.
func (p *Pending) Unspent(reason string) {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	p.unspent = ", but the call did not run: " + shorten(reason, 200)
}

// Receipted tells the call's cards its receipt. Only the first call counts.
func (p *Pending) Receipted(seq int64, hash string) {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	if p.receipt == "" {
		p.receipt = fmt.Sprintf("receipt #%d %s", seq, hash)
		close(p.receipted)
	}
}

// Receipt returns a channel that is closed once Closing names the receipt.
func (p *Pending) Receipt() <-chan struct{} { return p.receipted }

// Closing says in one inert line how the wait ended, and names the receipt
// once there is one. It is empty while the call waits.
func (p *Pending) Closing() string {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	return p.closingLocked()
}

func (p *Pending) closingLocked() string {
	o := p.outcome
	var text string
	switch o.Decision {
	case "":
		return ""
	case ledger.Timeout:
		text = "expired: nobody decided in time"
	case ledger.Error:
		text = "cancelled, the caller has gone"
	default:
		var names []string
		for _, by := range o.By {
			name := Visible(by.User)
			if by.User != by.Channel {
				name += " (" + by.Channel + ")"
			}
			names = append(names, name)
		}
		text = o.Decision + " by " + strings.Join(names, " and ")
	}
	if o.For > 0 {
		text += ", with a grant for " + span(o.For)
	}
	if o.Decision == ledger.Approved {
		text += p.unspent
	}
	if o.Reason != "" {
		text += ": " + shorten(o.Reason, 200)
	}
	if p.receipt != "" {
		text += "; " + p.receipt
	}
	return text
}
