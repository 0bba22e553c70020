package replay

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/daemonsudo/daemonsudo/ledger"
	"github.com/daemonsudo/daemonsudo/policy"
)

var (
	personKey = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, 32))
	forgerKey = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{2}, 32))
	noon      = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

	terminal = ledger.Approver{Channel: "terminal", User: "ops-1"}
	telegram = ledger.Approver{Channel: "telegram", User: "ops-2"}
	passkey  = ledger.Approver{Channel: "passkey", User: "ops-3"}
)

func policyWith(key ed25519.PrivateKey) []byte {
	spki, _ := x509.MarshalPKIXPublicKey(key.Public())
	text, _ := ledger.FormatPasskey([]byte("id"), spki)
	return []byte(`
rules:
  read: auto
  drop: deny
  Bash: approve
  write:
    - when: { path: { under: /tmp } }
      then: auto
  refund:
    - then: approve
      approvers: 2
people:
  ops-1: { uid: 1001, telegram: 1 }
  ops-2: { telegram: 2 }
  ops-3: { passkey: "` + text + `" }
`)
}

var honest, forged = policyWith(personKey), policyWith(forgerKey)

type edit = func(*ledger.Receipt)

func call(tool, decision string, edits ...edit) *ledger.Receipt {
	uid := 1000
	r := &ledger.Receipt{ID: ledger.NewID(), ChainID: "chain", TS: ledger.Time(noon), Server: "s", Tool: tool, Decision: decision,
		Rule: "defaults: approve", Door: "proxy", Engine: policy.Engine, GateHash: ledger.Hash(honest),
		Requester: &ledger.Requester{Session: "one", UID: &uid, Cwd: "/tmp"}}
	if decision == ledger.Auto || decision == ledger.Approved {
		r.Result = &ledger.Result{Status: ledger.StatusOK}
	}
	for _, e := range append([]edit{args(`{"path":"/etc"}`)}, edits...) {
		e(r)
	}
	return r
}

func approved(tool string, edits ...edit) *ledger.Receipt {
	return call(tool, ledger.Approved, edits...)
}

func args(text string) edit {
	return func(r *ledger.Receipt) { r.ArgsRedacted, r.ArgsHash = []byte(text), ledger.Hash([]byte(text)) }
}

func by(people ...ledger.Approver) edit {
	return func(r *ledger.Receipt) {
		people := slices.Clone(people)
		if r.Approver = &people[len(people)-1]; len(people) > 1 {
			r.Approvals = people
		}
	}
}

func signedBy(key ed25519.PrivateKey, decision string) edit {
	return func(r *ledger.Receipt) {
		challenge := ledger.Challenge(r.ChainID, r.ID, r.Tool, r.ArgsHash, r.GateHash, decision)
		party := sha256.Sum256([]byte("localhost"))
		a := &ledger.Assertion{AuthenticatorData: append(party[:], 5, 0, 0, 0, 0), ClientDataJSON: fmt.Appendf(nil,
			`{"type":"webauthn.get","origin":"http://localhost","challenge":%q}`, base64.RawURLEncoding.EncodeToString(challenge))}
		client := sha256.Sum256(a.ClientDataJSON)
		a.Signature = ed25519.Sign(key, slices.Concat(a.AuthenticatorData, client[:]))
		r.Approver = &ledger.Approver{Channel: "passkey", User: "ops-3", Passkey: a}
	}
}

func id(id string) edit         { return func(r *ledger.Receipt) { r.ID = id } }
func follows(id string) edit    { return func(r *ledger.Receipt) { r.Follows = id } }
func door(name string) edit     { return func(r *ledger.Receipt) { r.Door = name } }
func salted(r *ledger.Receipt)  { r.ArgsSalted, r.ArgsHash = true, ledger.Hash([]byte(r.ID)) }
func rule(text string) edit     { return func(r *ledger.Receipt) { r.Rule = text } }
func granted(r *ledger.Receipt) { r.Grant = "G" }
func decidedAt(after time.Duration) edit {
	return func(r *ledger.Receipt) {
		r.DecidedTS, r.TS = ledger.Time(noon.Add(after)), ledger.Time(noon.Add(2*time.Hour))
	}
}

func grantFor(tool, rule string, length time.Duration, who ledger.Approver) *ledger.Receipt {
	r := ledger.GrantEvent(ledger.Grant{ID: "G", Session: "one", Server: "s", Tool: tool, Rule: rule,
		GateHash: ledger.Hash(honest), UID: 1000, Expires: noon.Add(length), By: who})
	r.TS = ledger.Time(noon)
	return r
}

type receipts = []*ledger.Receipt

// audit returns the findings in one line, or the failure.
func audit(o Options, first int64, list receipts) string {
	var verify ledger.VerifyOptions
	a := New(o, &verify)
	texts := map[string][]byte{ledger.Hash(honest): honest, ledger.Hash(forged): forged}
	var err error
	for i, r := range list {
		if r.Seq = first + int64(i); err == nil {
			err = verify.Inspect(r, texts[r.GateHash])
		}
	}
	found := &a.found
	if err == nil {
		found, err = a.Finish()
	}
	if failure, ok := errors.AsType[*ledger.Invalid](err); ok {
		return fmt.Sprintf("#%d: %s", failure.Seq, failure.Problem)
	}
	var counts string
	if c := found.Replay; c != nil {
		counts = fmt.Sprintf("{%d %d %v} policies %d", c.Decided, c.Undecided, c.Reasons, len(c.Policies))
	}
	return fmt.Sprint("pass: signed ", found.Signed, " attested ", found.Attested, " ", counts)
}

func TestReplay(t *testing.T) {
	open := func() *ledger.Receipt { return grantFor("write", "defaults: approve", time.Hour, terminal) }
	revoke := ledger.RevokeEvent(ledger.Grant{ID: "G"}, nil, "revoked")
	revoke.TS = ledger.Time(noon.Add(time.Minute))
	use := func(edits ...edit) *ledger.Receipt { return approved("write", append(edits, granted, by(terminal))...) }
	for _, c := range []struct {
		receipts
		want string
	}{
		{receipts{call("read", ledger.Auto), call("drop", ledger.Denied), approved("write", by(terminal)), call("write", ledger.Timeout)}, "attested [3] {4 0 map[]}"},
		{receipts{call("write", ledger.Auto, args(`{"path":"/tmp/a"}`))}, "{1 0"},
		{receipts{call("write", ledger.Auto, args(`{"path":"a"}`), door("hook"))}, "{1 0"},
		{receipts{call("read", ledger.Auto), call("drop", ledger.Auto)}, "#2: it ran, but its policy denies it"},
		{receipts{approved("drop", by(terminal))}, "#1: it ran, but its policy denies it"},
		{receipts{call("write", ledger.Auto)}, "#1: it ran without the approval"},
		{receipts{approved("write")}, "#1: it is approved, but by nobody"},
		{receipts{call("write", ledger.Timeout, func(r *ledger.Receipt) { r.Result = &ledger.Result{} })}, "#1: it ran although"},
		{receipts{call("write", ledger.Auto, func(r *ledger.Receipt) { r.ArgsRedacted = []byte(`{"path":"/tmp/a"}`) })}, "do not match args_hash"},
		{receipts{call("read", ledger.Auto, func(r *ledger.Receipt) { r.GateHash = "gone" })}, "#1: the text of its policy is missing"},

		{receipts{call("read", ledger.Auto, door("window"))}, "#1: it names an unknown door"},
		{receipts{call("drop", ledger.Auto, func(r *ledger.Receipt) { r.Kind = "policy" })}, "#1: it is marked as an event"},
		{receipts{call("read", ledger.Auto), call("read", ledger.Auto, func(r *ledger.Receipt) { r.GateHash = ledger.Hash(forged) })}, "policies 2"},

		{receipts{call("drop", ledger.Auto, salted, rule("drop: deny"))}, "#1: it ran, but its policy denies it"},
		{receipts{call("write", ledger.Auto, salted)}, "#1: it ran without the approval"},
		{receipts{approved("refund", by(terminal), salted, rule("refund (case 1): approve"))}, "needed 2 different people"},
		{receipts{call("write", ledger.Auto, rule("write (case 1): auto"), func(r *ledger.Receipt) { r.Altered = []string{"path"} })}, "{0 1 map[altered arguments:[1]]}"},
		{receipts{call("drop", ledger.Auto, func(r *ledger.Receipt) { r.Engine = 0 })}, "{0 1 map[another engine:[1]]}"},
		{receipts{call("read", ledger.Auto, func(r *ledger.Receipt) { r.RanArgsHash = "x" })}, "{0 1 map[ran with other input:[1]]}"},

		{receipts{approved("refund", by(terminal, telegram))}, "{1 0"},
		{receipts{approved("refund", by(terminal))}, "needed 2 different people"},
		{receipts{approved("refund", by(terminal, ledger.Approver{Channel: "telegram", User: "ops-1"}))}, "needed 2 different people"},
		{receipts{approved("refund", by(terminal, ledger.Approver{Channel: "web", User: "web"}))}, "needed 2 different people"},

		{receipts{open(), use()}, "attested [2] {1 0"},
		{receipts{open(), revoke, use(decidedAt(time.Second))}, "{1 0"},
		{receipts{open(), revoke, use(decidedAt(2 * time.Minute))}, "#3: it ran under a grant that was revoked"},
		{receipts{open(), use(decidedAt(61 * time.Minute))}, "#2: it ran under a grant that expired"},
		{receipts{use(), open()}, "#1: it ran under a grant that no receipt before it opens"},
		{receipts{open(), use(func(r *ledger.Receipt) { r.Requester.Session = "two" })}, "#2: it ran under a grant for another"},
		{receipts{open(), use(func(r *ledger.Receipt) { *r.Requester.UID = 0 })}, "#2: it ran under a grant for another"},
		{receipts{open(), use(func(r *ledger.Receipt) { r.Tool = "send" })}, "#2: it ran under a grant for another"},
		{receipts{open(), use(func(r *ledger.Receipt) { r.GateHash = ledger.Hash(forged) })}, "#2: it ran under a grant for another"},
		{receipts{open(), use(door("sudo"))}, "#2: it ran under a grant that cannot cover it"},
		{receipts{grantFor("refund", "defaults: approve", time.Hour, terminal), approved("refund", granted, by(terminal))}, "cannot cover it"},
		{receipts{grantFor("write", "", 2*time.Hour, terminal)}, "#1: it is a grant for longer"},

		{receipts{approved("write", by(terminal), follows("A")), approved("write", by(terminal), id("A"))}, "{2 0"},
		{receipts{approved("write", by(terminal), follows("A"))}, "{0 1 map[approval outside these receipts:[1]]}"},
		{receipts{approved("write", by(terminal), id("A")), approved("write", by(terminal), follows("A"), args(`{}`))}, "#2: it uses the approval of #1"},
		{receipts{approved("write", by(terminal), id("A")), approved("send", by(terminal), follows("A"))}, "#2: it uses the approval of #1"},
		{receipts{approved("write", by(terminal), id("A")), approved("write", by(telegram), follows("A"))}, "#2: it uses the approval of #1"},
		{receipts{approved("write", by(terminal), follows("A")), approved("mcp__s__write", by(terminal), id("A"), door("hook"), salted)}, "attested [1 2] {1 1"},
		{receipts{approved("send", by(terminal), follows("A")), approved("mcp__s__write", by(terminal), id("A"), door("hook"), salted)}, "#1: it uses the approval of #2"},
		{receipts{approved("write", by(terminal), id("A")), approved("Bash", by(terminal), follows("A"), door("hook"))}, "#2: it uses the approval of #1"},
		{receipts{approved("write", by(terminal), id("A")), approved("write", by(terminal), follows("A"), salted)}, "#2: it uses the approval of #1"},
		{receipts{call("write", ledger.Timeout, by(terminal), id("A")), approved("write", by(terminal), follows("A"))}, "#2: it uses the approval of #1"},
		{receipts{call("write", ledger.Denied, by(terminal), id("A")), approved("write", by(terminal), follows("A"))}, "#2: it uses the approval of #1"},
	} {
		if got := audit(Options{Replay: true}, 1, c.receipts); !strings.Contains(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
	if got := audit(Options{Replay: true}, 5, receipts{use()}); !strings.Contains(got, "approval outside these receipts:[5]") {
		t.Errorf("a grant from before the range: %s", got)
	}
}

func TestPeople(t *testing.T) {
	p, err := policy.Parse(honest)
	if err != nil {
		t.Fatal(err)
	}
	yes := signedBy(personKey, ledger.Approved)
	real := approved("write", id("A"), yes)
	again, borrowing, restated := *real, *real, *real
	borrowing.Follows, restated.ArgsRedacted = "A", []byte(`{"path":"/tmp/a"}`)
	open := func(name string) *ledger.Receipt {
		r := grantFor("write", "defaults: approve", time.Hour, passkey)
		r.ID = name
		return r
	}
	event := ledger.PolicyEvent("gate.yaml", "", ledger.Hash(honest))
	event.Decision, event.Approver = ledger.Approved, &passkey
	for _, c := range []struct {
		receipts
		plain, listed string // with the policy's people, and with the auditor's
	}{
		{receipts{real, approved("write", by(terminal))}, "signed [1] attested [2]", "signed [1] attested [2]"},
		{receipts{call("write", ledger.Denied, signedBy(personKey, ledger.Denied)), call("write", ledger.Timeout, yes)}, "signed [] attested []", "pass"},
		{receipts{real, approved("write", by(passkey), follows("A"))}, "signed [1] attested [2]", "signed [1] attested [2]"},
		{receipts{open("G"), approved("write", granted, by(passkey)), real}, "pass", "signed [3] attested [2]"},

		// What the holder of the gate's key can try.
		{receipts{approved("write", signedBy(personKey, ledger.Denied))}, "another call or decision", "another call or decision"},
		{receipts{approved("write", by(*real.Approver))}, "another call or decision", "another call or decision"},
		{receipts{approved("write", yes, args(`{}`))}, "another call or decision", "another call or decision"},
		{receipts{real, &again}, "#2: it repeats", "#2: it repeats"},
		{receipts{real, &borrowing}, "#2: it repeats", "#2: it repeats"},
		{receipts{&restated}, "do not match args_hash", "do not match args_hash"},
		{receipts{event}, "marked as an event", "marked as an event"},
		{receipts{open("G"), real, open("H")}, "pass", "#3: it is a grant made by passkey"},
		{receipts{call("write", ledger.Error, by(passkey), id("B"), follows("none")), approved("write", by(passkey), follows("B"))}, "attested [2]", "not among these receipts"},
		{receipts{approved("write", by(passkey))}, "holds no signature", "holds no signature"},
		{receipts{approved("write", signedBy(forgerKey, ledger.Approved))}, "not this passkey's", "not this passkey's"},
		{receipts{approved("write", func(r *ledger.Receipt) { r.GateHash = ledger.Hash(forged) }, signedBy(forgerKey, ledger.Approved))}, "signed [1]", "not this passkey's"},
		{receipts{approved("write", by(ledger.Approver{Channel: "terminal", User: "ops-3"}))}, "attested [1]", "does not allow"},
		{receipts{approved("write", by(ledger.Approver{Channel: "web", User: "web"}))}, "attested [1]", "does not allow"},
		{receipts{approved("write")}, "attested [1]", "by nobody"},
		{receipts{approved("write", by(passkey), follows("none"))}, "attested [1]", "not among these receipts"},
		{receipts{approved("write", by(passkey), granted)}, "attested [1]", "no receipt before it opens"},
		{receipts{real, grantFor("send", "defaults: approve", time.Hour, passkey), approved("send", granted, by(passkey))}, "attested [3]", "#2: it is a grant made by passkey"},
	} {
		if got := audit(Options{}, 1, c.receipts); !strings.Contains(got, c.plain) {
			t.Errorf("got %q, want %q", got, c.plain)
		}
		if got := audit(Options{People: p.People}, 1, c.receipts); !strings.Contains(got, c.listed) {
			t.Errorf("with a list: got %q, want %q", got, c.listed)
		}
	}
}
