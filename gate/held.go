package gate

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/daemonsudo/daemonsudo/ledger"
	"github.com/daemonsudo/daemonsudo/policy"
)

// A hook is a new process for each event: before the tool, perhaps when the
// agent would ask its user, and after the tool. So its calls are held by the
// gate, not by a door, and their records outlive the daemon.

const (
	maxHeld    = 10000 // of one account
	maxHeldAge = 24 * time.Hour
)

type hookState struct {
	door    *Door           // that was told to run it
	since   time.Time       // and when
	mcp     bool            // the call goes on to an MCP server
	lent    bool            // whose door has used its yes
	asked   bool            // the agent's own question has come
	earlier *ledger.Receipt // its record before that question
	ran     *Outcome        // its post event, if that overtook the answer
}

// holdFor returns what the store must keep beside a record for restoreHeld.
func (d *Door) holdFor(c *call) string {
	switch {
	case d.kind != hookDoor:
		return ""
	case c.asked:
		return c.print + " asked"
	}
	return c.print
}

func (g *Gate) restoreHeld() {
	for _, h := range g.store.Held() {
		c := &call{receipt: *h.Receipt, recorded: true}
		c.print, c.asked = strings.CutSuffix(h.Hold, " asked")
		c.since, _ = time.Parse(time.RFC3339, c.receipt.DecidedTS)
		g.held = append(g.held, c)
	}
	g.Sweep()
}

func (d *Door) hold(c *call) {
	g, oldest, count := d.gate, 0, 0
	c.door, c.since = d, time.Now()
	g.held = append(g.held, c)
	for i, h := range slices.Backward(g.held) {
		if *h.receipt.Requester.UID == d.uid {
			oldest, count = i, count+1
		}
	}
	if count > maxHeld {
		g.end(g.held[oldest], Outcome{Reason: "no post event came"})
		g.held = slices.Delete(g.held, oldest, oldest+1)
	}
}

// release takes the newest held call that matches.
func (g *Gate) release(match func(*call) bool) *call {
	for i, h := range slices.Backward(g.held) {
		if match(h) {
			g.held = slices.Delete(g.held, i, i+1)
			return h
		}
	}
	return nil
}

// sameTool reports whether two events are of one account, session and tool.
func sameTool(a, b *call) bool {
	x, y := a.receipt.Requester, b.receipt.Requester
	return *x.UID == *y.UID && x.Session == y.Session && a.receipt.Tool == b.receipt.Tool
}

// resume joins the agent's question, which has no call id, to the record that
// was made before the tool. The two then share one receipt.
func (d *Door) resume(c *call) {
	d.gate.mu.Lock()
	defer d.gate.mu.Unlock()
	c.asked = true
	if h := d.gate.release(func(h *call) bool { return sameTool(h, c) && h.print == c.print && !h.asked }); h != nil {
		c.receipt.ID, c.receipt.Requester.CallID = h.receipt.ID, h.receipt.Requester.CallID
		c.recorded, c.earlier, c.pending, c.lent = true, &h.receipt, h.pending, h.lent
	}
}

// keepYes answers the agent's question with the yes given before the tool.
func (c *call) keepYes() bool {
	e := c.earlier
	if e == nil || e.Decision != ledger.Approved {
		return false
	}
	c.receipt = *e
	return true
}

// The agent may put its question to its user too, and run the tool on their
// answer while our card still waits. The post event then ends the card.

func (g *Gate) beginAsking(c *call) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.asking = append(g.asking, c)
}

// overtake needs the gate's lock.
func (g *Gate) overtake(ran *call, o Outcome) bool {
	for _, c := range g.asking {
		if sameTool(c, ran) && c.print == ran.print && c.ran == nil {
			c.ran = &o
			c.pending.Cancel("it was answered in the agent's own prompt")
			return true
		}
	}
	return false
}

// endAsking reports whether the call has run meanwhile, and so has its receipt.
func (g *Gate) endAsking(c *call) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.asking = slices.DeleteFunc(g.asking, func(other *call) bool { return other == c })
	if c.ran == nil {
		return false
	}
	c.decide(ledger.Auto)
	c.ran.Reason = "allowed in the agent's own prompt, while the card waited"
	g.end(c, *c.ran)
	return true
}

// Report completes the record of a hook's call from its post event.
func (d *Door) Report(p *Policy, in Call, o Outcome) error {
	if d.kind != hookDoor {
		return errors.New("only a hook reports post events")
	}
	in.Asked = false
	ran, fault := d.judge(p, in)
	id := ran.receipt.Requester.CallID

	d.gate.mu.Lock()
	var c *call
	for _, match := range []func(h *call, heldID string) bool{
		func(h *call, heldID string) bool { return heldID == id && h.print == ran.print },
		func(h *call, heldID string) bool { return heldID == "" && h.print == ran.print },
		func(h *call, heldID string) bool { return heldID == id },
	} {
		if c == nil {
			c = d.gate.release(func(h *call) bool { return sameTool(h, ran) && match(h, h.receipt.Requester.CallID) })
		}
	}
	overtook := c == nil && !o.NotRun && d.gate.overtake(ran, o)
	d.gate.mu.Unlock()

	switch {
	case c == nil && o.NotRun || overtook:
		return nil
	case c == nil:
		c, o.Reason = ran, "no record: the agent reported this call only after it ran"
		c.decide(ledger.Auto)
		if fault == "" && c.verdict.Action != policy.Auto {
			o.Reason += ", and the policy would have stopped it"
		}
	case c.print != ran.print && !o.NotRun:
		o.Reason = "the input that ran differs from the one that was judged"
		c.receipt.RanArgsHash = d.gate.store.HashArgs(&c.receipt, in.Args)
	}
	c.receipt.Requester.CallID = id
	d.gate.end(c, o)
	return d.gate.store.Flush()
}

// EndSession closes the held calls of one of this account's agent sessions,
// and its grants.
func (d *Door) EndSession(session string) error {
	session = label(session)
	d.gate.closeHeld("the session ended with no post event", func(h *call) bool {
		return *h.receipt.Requester.UID == d.uid && h.receipt.Requester.Session == session
	})
	d.gate.endGrants(nil, "the session ended", func(x ledger.Grant) bool { return x.UID == d.uid && x.Session == session })
	return d.gate.store.Flush()
}

// Sweep closes the held calls that have had no post event for a day.
func (g *Gate) Sweep() {
	g.closeHeld("no post event came within 24 hours", func(h *call) bool { return time.Since(h.since.Round(0)) > maxHeldAge })
}

func (g *Gate) closeHeld(reason string, match func(*call) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.held = slices.DeleteFunc(g.held, func(h *call) bool {
		closing := match(h)
		if closing {
			g.end(h, Outcome{Reason: reason})
		}
		return closing
	})
}
