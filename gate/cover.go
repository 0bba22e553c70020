package gate

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/daemonsudo/daemonsudo/ledger"
)

// cover approves a call by a yes that stands already. There are four kinds.
func (d *Door) cover(c *call, p *Policy, in Call) bool {
	if d.kind == sudoDoor { // root is had by a card of its own, every time
		return false
	}
	d.gate.mu.Lock()
	defer d.gate.mu.Unlock()
	return c.keepYes() || d.spendRetry(c, p) || d.borrowFromHook(c, p, in.ToolUseID) || d.useGrant(c)
}

// follow approves c by the yes that an earlier call got.
func (c *call) follow(earlier *ledger.Receipt) {
	c.decide(ledger.Approved)
	c.receipt.Follows = earlier.ID
	if earlier.Follows != "" {
		c.receipt.Follows = earlier.Follows
	}
	c.receipt.Approver = unsigned(*earlier.Approver)
	for _, a := range earlier.Approvals {
		c.receipt.Approvals = append(c.receipt.Approvals, *unsigned(a))
	}
}

// unsigned names a person without their passkey's signature, which was for
// another call.
func unsigned(a ledger.Approver) *ledger.Approver {
	a.Passkey = nil
	return &a
}

// A retry lets an approved call that the server answered with input_required
// come once more.
type retry struct {
	key   callKey
	first *ledger.Receipt
	since time.Time
}

func (d *Door) allowRetry(c *call) {
	const most = 1000
	d.retries = append(d.retries[max(len(d.retries)-most, 0):], retry{c.key(), &c.receipt, time.Now()})
}

func (d *Door) spendRetry(c *call, p *Policy) bool {
	d.retries = slices.DeleteFunc(d.retries, func(r retry) bool { return time.Since(r.since) > max(p.Timeout, 10*time.Minute) })
	i := slices.IndexFunc(d.retries, func(r retry) bool { return r.key == c.key() })
	if i < 0 {
		return false
	}
	c.follow(d.retries[i].first)
	d.retries = slices.Delete(d.retries, i, i+1)
	return true
}

// borrowFromHook finds the yes that a person gave to this same call a moment
// ago, when the agent's hook showed it.
func (d *Door) borrowFromHook(c *call, p *Policy, toolUseID string) bool {
	if d.kind != proxyDoor {
		return false
	}
	for _, h := range slices.Backward(d.gate.held) {
		r := &h.receipt
		if !h.mcp || h.lent || h.pending == nil || *r.Requester.UID != d.uid || h.print != c.print || !sameCall(h, c, toolUseID) {
			continue
		}
		// Where it matters who said yes, the same file must have named them.
		if (p.Audience.System || c.verdict.Approvers > 1) && r.GateHash != p.Hash || max(len(r.Approvals), 1) < c.verdict.Approvers {
			continue
		}
		h.lent = true
		c.follow(r)
		return true
	}
	return false
}

// sameCall reports whether a hook's call, such as mcp__files__write_file, is the
// one that has now reached a server. Where the agent passes on no id, the yes
// must be fresh, and the agent must call the server what it calls itself.
func sameCall(hook, c *call, toolUseID string) bool {
	long, server, tool := hook.receipt.Tool, c.receipt.Server, c.receipt.Tool
	if id := hook.receipt.Requester.CallID; id != "" && toolUseID != "" {
		return id == toolUseID && strings.HasSuffix(long, "__"+tool)
	}
	names := []string{"mcp__" + server + "__" + tool, "mcp_" + server + "_" + tool, server + "-" + tool}
	return time.Since(hook.since) < time.Minute && slices.Contains(names, long)
}

func (c *call) grantable() bool {
	return c.verdict.Grantable && c.verdict.Approvers <= 1 && c.receipt.Requester.Session != ""
}

// grant makes a grant from an approved call. Its event goes on the chain with
// the next record, and so before any call runs under it.
func (d *Door) grant(c *call, length time.Duration) {
	r := &c.receipt
	g := ledger.Grant{
		ID: ledger.NewID(), Expires: time.Now().Add(length), By: *unsigned(*r.Approver),
		UID: d.uid, Session: r.Requester.Session, Server: r.Server, Tool: r.Tool, Rule: r.Rule, GateHash: r.GateHash,
	}
	d.gate.mu.Lock()
	defer d.gate.mu.Unlock()
	d.gate.store.Append(ledger.GrantEvent(g), nil)
	d.gate.grants = append(d.gate.grants, g)
}

func (d *Door) useGrant(c *call) bool {
	if !c.grantable() {
		return false
	}
	r := &c.receipt
	c.decide(ledger.Approved) // before the look at the clock, so that it lies within the grant
	for _, g := range d.gate.liveGrants() {
		if g.UID == d.uid && g.Session == r.Requester.Session && g.Server == r.Server && g.Tool == r.Tool && g.Rule == r.Rule && g.GateHash == r.GateHash {
			g.By.LatencyMS = 0
			r.Grant, r.Approver = g.ID, &g.By
			return true
		}
	}
	r.Decision, r.DecidedTS = "", ""
	return false
}

// liveGrants drops the grants that have run out by either clock: the monotonic
// one stops while a laptop sleeps, and the wall clock can be set back.
func (g *Gate) liveGrants() []ledger.Grant {
	now := time.Now()
	g.grants = slices.DeleteFunc(g.grants, func(x ledger.Grant) bool {
		return !now.Before(x.Expires) || now.UnixMilli() >= x.Expires.UnixMilli()
	})
	return g.grants
}

// Grants returns the grants in force, oldest first.
func (g *Gate) Grants() []ledger.Grant {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.liveGrants())
}

// Revoke ends a grant at a person's wish.
func (g *Gate) Revoke(id string, by *ledger.Approver) error {
	if g.endGrants(by, "revoked", func(x ledger.Grant) bool { return x.ID == id }) == 0 {
		return errors.New("no such grant is in force\nrun \"daemonsudo grants\" for the list")
	}
	return g.store.Flush()
}

// PolicyChanged records that a file now has another text, and ends the grants
// made under either: a text that comes back revives nothing.
func (g *Gate) PolicyChanged(path, oldHash, newHash string) {
	g.store.Append(ledger.PolicyEvent(path, oldHash, newHash), nil)
	g.endGrants(nil, "the policy changed", func(x ledger.Grant) bool { return x.GateHash == oldHash || x.GateHash == newHash })
}

func (g *Gate) endGrants(by *ledger.Approver, reason string, match func(ledger.Grant) bool) (ended int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.grants = slices.DeleteFunc(g.liveGrants(), func(x ledger.Grant) bool {
		if match(x) {
			g.store.Append(ledger.RevokeEvent(x, by, reason), nil)
			ended++
		}
		return match(x)
	})
	return ended
}
