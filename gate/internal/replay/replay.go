// Package replay checks verified receipts against the policies that they
// name. The ledger package shows that the gate wrote them; this one asks
// whether the gate had the right to.
//
// It always checks passkey assertions. With Options.Replay it decides each
// call again, through the same policy.Decide as the gate, and fails where a
// call ran that the policy denies, or ran without the approval, quorum or live
// grant that it needed. With Options.People it accepts approvals only from
// those people.
//
// A receipt does not say where the state folder was, so the built-in rule for
// that folder is not replayed.
package replay

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/daemonsudo/daemonsudo/ledger"
	"github.com/daemonsudo/daemonsudo/policy"
)

// Options choose the checks.
type Options struct {
	Replay bool
	People []policy.Person // the auditor's own list, in place of each policy's
}

// Findings are what the checks counted.
type Findings struct {
	// The receipts of approved calls, by what stands behind the approval.
	Signed   []int64 `json:"signed_by_person"`
	Attested []int64 `json:"attested_by_gate"`

	Replay *Counts `json:"replay,omitempty"`
}

// Counts say how many calls were decided again, and why the others were not.
type Counts struct {
	Decided   int64            `json:"decided"`
	Undecided int64            `json:"undecided"`
	Reasons   map[string]int64 `json:"reasons"`
}

// Why a call cannot be decided again.
const (
	otherEngine = "another engine"
	altered     = "altered arguments"
	otherInput  = "ran with other input"
	yesAbsent   = "approval outside these receipts"
)

// An Auditor takes the receipts of one verification, in order.
type Auditor struct {
	Options
	found    Findings
	first    int64 // the first receipt seen
	policies map[string]*policy.Policy

	grants    map[string]*grant
	yeses     map[string]yes // by the ID of the call
	followers []follower
	signed    map[scope]bool  // where a person's own signature has been seen
	unbacked  map[scope]int64 // grants said to be made by passkey, and their receipts
}

// New returns an Auditor, and wires it into a verification's options.
func New(o Options, verify *ledger.VerifyOptions) *Auditor {
	a := &Auditor{Options: o, policies: map[string]*policy.Policy{}, grants: map[string]*grant{},
		yeses: map[string]yes{}, signed: map[scope]bool{}, unbacked: map[scope]int64{}}
	a.found.Signed, a.found.Attested = []int64{}, []int64{}
	if o.Replay {
		a.found.Replay = &Counts{Reasons: map[string]int64{}}
	}
	verify.Inspect, verify.InspectAll = a.inspect, a.strict()
	return a
}

// strict reports whether grants and borrowed approvals are traced to their source.
func (a *Auditor) strict() bool { return a.Replay || a.People != nil }

func fail(r *ledger.Receipt, format string, args ...any) error {
	return &ledger.Invalid{Seq: r.Seq, Problem: fmt.Sprintf(format, args...)}
}

func (a *Auditor) inspect(r *ledger.Receipt, text []byte) error {
	if a.first == 0 {
		a.first = r.Seq
	}
	if r.Kind == "grant" && a.strict() {
		return a.grantEvent(r, text)
	} else if r.Kind != "" {
		return nil
	}
	if err := a.checkApprovers(r, text); err != nil || !a.strict() {
		return err
	}
	traced, err := a.trace(r)
	if err != nil || !a.Replay {
		return err
	}

	reason, err := a.decide(r, text)
	if reason == "" && !traced {
		reason = yesAbsent
	}
	if n := len(a.followers); n > 0 && a.followers[n-1].seq == r.Seq {
		a.followers[n-1].decided = reason == ""
	}
	a.found.Replay.count(reason)
	return err
}

func (c *Counts) count(reason string) {
	if reason == "" {
		c.Decided++
	} else {
		c.Undecided++
		c.Reasons[reason]++
	}
}

// policy parses the text that was in force for r.
func (a *Auditor) policy(r *ledger.Receipt, text []byte) (*policy.Policy, error) {
	if p := a.policies[r.GateHash]; p != nil {
		return p, nil
	}
	if text == nil {
		return nil, fail(r, "the text of its policy is missing")
	}
	p, err := policy.Parse(text)
	if err != nil {
		return nil, fail(r, "its policy does not load: %v", err)
	}
	a.policies[r.GateHash] = p
	return p, nil
}

// ran reports whether the gate let a call through.
func ran(r *ledger.Receipt) bool {
	return r.Result != nil || r.Decision == ledger.Auto || r.Decision == ledger.Approved
}

// decide judges a call again, or says why it cannot.
func (a *Auditor) decide(r *ledger.Receipt, text []byte) (reason string, err error) {
	if ran(r) && r.Decision != ledger.Auto && r.Decision != ledger.Approved {
		return "", fail(r, "it ran although its decision is %q", r.Decision)
	}
	if r.Decision == ledger.Approved && r.Approver == nil && r.Grant == "" {
		return "", fail(r, "it is approved, but by nobody")
	}
	if r.Engine != policy.Engine {
		return otherEngine, nil
	}
	p, err := a.policy(r, text)
	switch {
	case err != nil:
		return "", err
	case len(r.Altered) > 0 || r.ArgsSalted:
		return altered, nil
	case ledger.Hash(r.ArgsRedacted) != r.ArgsHash:
		return "", fail(r, "its arguments are not marked as altered, yet do not match args_hash")
	case !ran(r):
		return "", nil // a refusal is always within the gate's rights
	}

	call := policy.Call{Door: r.Door, Tool: r.Tool}
	if r.Requester != nil {
		call.Cwd = r.Requester.Cwd
	}
	decoder := json.NewDecoder(bytes.NewReader(r.ArgsRedacted))
	decoder.UseNumber()
	if decoder.Decode(&call.Args) != nil {
		return "", fail(r, "it ran with arguments that are not an object")
	}
	switch v := p.Decide(call); {
	case v.Action == policy.Deny:
		return "", fail(r, "it ran, but its policy denies it (%s)", v.Rule)
	case v.Action == policy.Auto:
	case r.Decision != ledger.Approved:
		return "", fail(r, "it ran without the approval that its policy asks for (%s)", v.Rule)
	case r.Grant != "" && (!v.Grantable || v.Rule != r.Rule):
		return "", fail(r, "it ran under a grant that cannot cover it (%s)", v.Rule)
	case v.Approvers > 1 && quorum(r, p.People) < v.Approvers:
		return "", fail(r, "it needed %d different people (%s), and had %d", v.Approvers, v.Rule, quorum(r, p.People))
	}
	if r.RanArgsHash != "" {
		return otherInput, nil
	}
	return "", nil
}

// quorum counts the different people who said yes.
func quorum(r *ledger.Receipt, people []policy.Person) int {
	names := map[string]bool{}
	for _, by := range r.Deciders() {
		if canAnswer(find(people, by.User), by.Channel) {
			names[by.User] = true
		}
	}
	return len(names)
}

// Finish makes the checks that had to wait for the last receipt.
func (a *Auditor) Finish() (*Findings, error) {
	if err := a.traceFollowers(); err != nil {
		return nil, err
	}
	if err := a.checkGrantsSigned(); err != nil {
		return nil, err
	}
	return &a.found, nil
}
