package fuzz

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/daemonsudo/daemonsudo/fuzz/internal/rig"
)

func TestPendingAndDeny(t *testing.T) {
	t.Parallel()
	g := rig.New(t, `redact: [password]`)
	for _, listing := range []string{"pending", "grants"} {
		if r := g.Run(listing, "--json"); r.Code != 0 || r.Stdout != "" || g.Status().PID != 0 {
			t.Errorf("%s with no daemon: %+v", listing, r)
		}
	}
	c := g.Proxy()
	call := c.Begin("write_\u00e9", `{"path":"a\u001b[2J\u009b\u202e","password":"hunter2"}`)
	_, token, _ := strings.Cut(c.Link(), "?t=")
	id := g.WaitPending(1)[0]
	for _, listed := range []string{g.Must("pending"), g.Must("pending", "--json")} {
		mustHold(t, listed, id, "write_é", "path")
		mustLack(t, listed, "hunter2", token, "\x1b", "\u009b", "\u202e")
	}

	if r := g.Start("approve", id).Feed("y\n").Wait(); r.Code != 2 || !strings.Contains(r.Stderr, "terminal") {
		t.Errorf("approve on a pipe: %+v", r)
	}
	for _, args := range [][]string{{"deny"}, {"deny", id, "extra"}, {"grants", "revoke"}, {"grants", "remove", id}, {"approve", id, "--for", "soon"}} {
		if r := g.Run(args...); r.Code != 2 {
			t.Errorf("%v: %+v", args, r)
		}
	}
	g.Must("deny", strings.ToLower(id), "--reason", "use the other folder")
	mustHold(t, c.Reply(call).Text, "use the other folder")
	if r := g.WaitCalls(1)[0]; r.Decision != "denied" || r.Approver.Channel != "terminal" {
		t.Error(r.JSON)
	}
	for id, want := range map[string]string{id: "denied by", "NO-SUCH-ID": "not waiting"} {
		if r := g.Run("deny", id); r.Code != 1 || !strings.Contains(r.Stderr, want) {
			t.Errorf("deny %s: %+v", id, r)
		}
	}
	mustHaveRun(t, c, 0)
}

func TestOpenPrintsAOneTimeLink(t *testing.T) {
	t.Parallel()
	g := rig.New(t, "defaults: approve")
	link := strings.TrimSpace(g.Must("open"))
	if first, _ := rig.Get(t, link); first >= 400 {
		t.Errorf("%s: status %d", link, first)
	}
	if second, _ := rig.Get(t, link); second < 400 {
		t.Errorf("%s worked twice", link)
	}
}

// Each call gets a yes and a no, from Telegram and the page, around its deadline.
func TestRacingDecisionsGiveOneOutcome(t *testing.T) {
	const calls, timeout = 40, 3 * time.Second
	g, api := tgGate(t, fmt.Sprint("timeout: ", timeout), tgOwner)
	c := g.Proxy()
	var ids []string
	var racers sync.WaitGroup
	for i := range calls {
		tool, deadline := fmt.Sprintf("call_%02d", i), time.Now().Add(timeout)
		ids = append(ids, c.Begin(tool, `{}`))
		link, card := c.Link(), api.Await(tgOwner, tool)
		at := deadline.Add(time.Duration(i-calls*3/4) * time.Millisecond)
		onPage, inChat := "approve", "Deny"
		if i%2 == 0 {
			onPage, inChat = "deny", "Approve"
		}
		racers.Go(func() { time.Sleep(time.Until(at)); rig.Post(link, onPage) })
		racers.Go(func() { time.Sleep(time.Until(at)); api.Post(tgOwner, card, card.Data(inChat)) })
	}
	racers.Wait()

	ran := map[string]int{}
	for i, id := range ids {
		if c.Reply(id).OK() {
			ran[fmt.Sprintf("call_%02d", i)] = 1
		}
	}
	mustHaveRun(t, c, len(ran))
	outcomes := map[string]int{}
	for _, r := range g.WaitCalls(calls) {
		if (r.Decision == "approved") != (ran[r.Tool] == 1) {
			t.Errorf("ran %d times: %s", ran[r.Tool], r.JSON)
		}
		said := map[string]string{"approved": "approved by", "denied": "denied by", "timeout": "expired"}[r.Decision]
		tgClosed(t, api, tgOwner, r.Tool, said, fmt.Sprintf("receipt #%d ", r.Seq))
		outcomes[r.Decision+" "+r.Approver.Channel]++
	}
	if n := len(c.Lines()); n != calls+2 { // and the answers to initialize and ping
		t.Errorf("%d replies to %d calls", n-2, calls)
	}
	t.Log(outcomes)
	g.Verify()
}

func TestTwoPeopleAcrossTelegramAndTheTerminal(t *testing.T) {
	g, api := tgGate(t, fmt.Sprintf(`
rules: {refund: [{then: approve, approvers: 2}]}
people: {ops-1: {uid: %d, telegram: %d}, ops-2: {telegram: %d}}`, os.Getuid(), tgOwner, tgPartner), tgOwner, tgPartner)
	c := g.Proxy()
	term := g.Terminal("approve")

	id := c.Begin("refund", `{"order":"first"}`)
	mustLack(t, rig.JSON(api.Await(tgOwner, "first", "0 of 2").Buttons), "Approve for")
	term.Expect(termPrompt)
	term.Type("y\r")
	term.Expect("1 of 2")
	mustHold(t, api.Tap(api.Await(tgOwner, "first", "1 of 2", "ops-1"), "Approve"), "already")
	mustHaveRun(t, c, 0)
	if api.Tap(api.Await(tgPartner, "first", "1 of 2"), "Approve"); !c.Reply(id).OK() {
		t.Fatal("refused")
	}
	mustHold(t, g.WaitCalls(1)[0].JSON, `"approvals"`, `"ops-1"`, `"ops-2"`, `"terminal"`, `"telegram"`)
	tgClosed(t, api, tgOwner, "first", "ops-1 (terminal) and ops-2 (telegram)", "receipt #")

	// One no ends it, even from the person who said yes, though not by a spent button.
	id = c.Begin("refund", `{"order":"second"}`)
	before := api.Await(tgPartner, "second")
	api.Tap(before, "Approve")
	api.Tap(before, "Deny")
	g.WaitPending(1)
	api.Until("Approve to go", func() bool { return api.Await(tgPartner, "second").Data("Approve") == "" })
	api.Tap(api.Await(tgPartner, "second"), "Deny")
	if r := c.Reply(id); !r.IsError {
		t.Error(r.Line)
	}
	mustHaveRun(t, c, 1)
	g.WaitCalls(2)
	g.Must("verify", "--replay")
}
