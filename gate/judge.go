package gate

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/daemonsudo/daemonsudo/ledger"
	"github.com/daemonsudo/daemonsudo/mcp"
	"github.com/daemonsudo/daemonsudo/policy"
)

// judge drafts a call's receipt and gets the policy's verdict. It is the last
// to see the raw arguments. A fault is why the call could not be judged.
func (d *Door) judge(p *Policy, in Call) (c *call, fault string) {
	c = &call{receipt: ledger.Receipt{
		ID:       ledger.NewID(),
		Server:   label(in.Server),
		Tool:     label(in.Tool),
		Rule:     "malformed",
		GateHash: p.Hash,
		Door:     d.kind,
		Engine:   policy.Engine,
		Requester: &ledger.Requester{
			Client:  label(in.Client),
			Session: label(in.Session),
			CallID:  label(in.CallID),
			UID:     &d.uid,
			Cwd:     label(in.Cwd),
		},
	}}
	if len(in.Args) > 1<<20 { // decoded, they can take many times their size
		d.gate.large.Lock()
		defer d.gate.large.Unlock()
	}
	args, err := decodeArgs(in.Args)
	c.mcp = in.MCP && d.kind == hookDoor
	if d.kind == hookDoor && err == nil {
		c.print = d.gate.store.Fingerprint(in.Args)
		if in.Asked && in.Malformed == "" {
			d.resume(c)
		}
	}
	if err == nil {
		shown, redacted := p.Redact(args)
		if c.mcp {
			shown, redacted = d.redactForServers(shown, redacted)
		}
		c.args, err = d.gate.store.SetArgs(&c.receipt, in.Args, shown, redacted, c.mcp)
	}
	if err != nil {
		d.gate.store.SetArgs(&c.receipt, nil, nil, nil, false)
	}
	switch {
	case in.Malformed != "":
		return c, label(in.Malformed)
	case err != nil:
		return c, "the arguments cannot be read: " + err.Error()
	case in.Tool == "" || c.receipt.Tool != in.Tool || c.receipt.Requester.Cwd != in.Cwd:
		return c, "the tool's name is missing, or it or the working directory is too long"
	}

	c.verdict = p.Decide(policy.Call{Door: d.kind, Tool: in.Tool, Args: args, Cwd: in.Cwd, StateDir: d.gate.stateDir, Home: d.gate.home})
	if c.asked && c.verdict.Action == policy.Auto {
		// Our auto is only "no objection": it never loosens the agent's own rules.
		c.verdict.Action, c.verdict.Approvers, c.verdict.Rule = policy.Approve, 1, "the agent asks ("+c.verdict.Rule+")"
	}
	if c.print == "" && c.verdict.Action == policy.Approve {
		c.print = d.gate.store.Fingerprint(in.Args)
	}
	c.receipt.Rule = c.verdict.Rule
	return c, ""
}

// decodeArgs trusts no door: it checks again that the bytes have one reading.
func decodeArgs(raw []byte) (args map[string]any, err error) {
	if err := mcp.Check(raw); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if decoder.Decode(&args) != nil || args == nil {
		return nil, errors.New("they are not an object")
	}
	return args, nil
}

// redactForServers keeps off a hook's card what the policy of any wrapped
// server would keep off its own.
func (d *Door) redactForServers(shown map[string]any, redacted []string) (map[string]any, []string) {
	for _, p := range d.servers() {
		var more []string
		shown, more = p.Redact(shown)
		redacted = append(redacted, more...)
	}
	slices.Sort(redacted)
	return shown, slices.Compact(redacted)
}

// label bounds a piece of text that a door supplied.
func label(s string) string {
	const limit = 4096
	if len(s) > limit {
		s = s[:limit] + "…"
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}
