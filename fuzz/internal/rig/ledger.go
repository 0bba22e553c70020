package rig

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	_ "modernc.org/sqlite" // the driver
)

// A Receipt is a row of the ledger. JSON has the fields that are not named here.
type Receipt struct {
	JSON                                      string `json:"-"`
	Seq                                       int
	ID, TS, Kind, Door                        string
	Server, Tool, Rule, Decision, Reason, Kid string
	Grant, Follows                            string
	ChainID                                   string          `json:"chain_id"`
	GateHash                                  string          `json:"gate_hash"`
	ArgsHash                                  string          `json:"args_hash"`
	Args                                      json.RawMessage `json:"args_redacted"`
	Requester                                 struct {
		Client, Session, Cwd string
		CallID               string `json:"call_id"`
		UID                  *int
	}
	Approver struct{ Channel, User string }
	Result   struct {
		Status      string
		ContentHash string `json:"content_hash"`
	}
}

// Outcome is the decision, and the result's status if there is one: "auto/ok", "denied".
func (r Receipt) Outcome() string {
	if r.Result.Status == "" {
		return r.Decision
	}
	return r.Decision + "/" + r.Result.Status
}

// OpenDB opens the ledger with SQLite. The mode is "ro" or "rw".
func (g *Gate) OpenDB(mode string) *sql.DB {
	g.T.Helper()
	dsn := url.URL{Scheme: "file", Path: g.DB, RawQuery: "mode=" + mode + "&_pragma=busy_timeout(30000)"}
	db, err := sql.Open("sqlite", dsn.String())
	Check(g.T, err)
	db.SetMaxOpenConns(1)
	return db
}

func (g *Gate) readReceipts() (all []Receipt, err error) {
	db := g.OpenDB("ro")
	defer db.Close()
	rows, err := db.Query("SELECT json FROM receipts ORDER BY seq")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var r Receipt
		if err := rows.Scan(&r.JSON); err != nil {
			return nil, err
		}
		Check(g.T, json.Unmarshal([]byte(r.JSON), &r))
		all = append(all, r)
	}
	return all, rows.Err()
}

// Receipts reads every receipt straight from SQLite, events too.
func (g *Gate) Receipts() []Receipt {
	g.T.Helper()
	all, err := g.readReceipts()
	Check(g.T, err)
	return all
}

func isEvent(r Receipt) bool { return r.Kind != "" }

// Calls returns the receipts that are not events.
func (g *Gate) Calls() []Receipt {
	g.T.Helper()
	return slices.DeleteFunc(g.Receipts(), isEvent)
}

// WaitCalls waits for n receipts of calls, which come a little after the
// replies, and fails if there are more.
func (g *Gate) WaitCalls(n int) (calls []Receipt) {
	g.T.Helper()
	Eventually(g.T, fmt.Sprint(n, " receipts of calls"), func() bool {
		all, _ := g.readReceipts() // there may be no ledger yet
		calls = slices.DeleteFunc(all, isEvent)
		return len(calls) >= n
	})
	if len(calls) > n {
		g.T.Fatalf("%d receipts of calls, want %d; the last is %.2000s", len(calls), n, calls[len(calls)-1].JSON)
	}
	return calls
}

// Verify fails the test unless "verify --replay" accepts the ledger.
func (g *Gate) Verify() {
	g.T.Helper()
	g.Must("verify", "--replay", "--db", g.DB)
}

// WantOutcomes waits for the receipts of all calls, compares each one's Outcome,
// verifies the ledger, and returns them.
func (g *Gate) WantOutcomes(want ...string) []Receipt {
	g.T.Helper()
	calls := g.WaitCalls(len(want))
	for i, r := range calls {
		if r.Outcome() != want[i] {
			g.T.Errorf("call %d ended as %s, want %s: %.1500s", i+1, r.Outcome(), want[i], r.JSON)
		}
	}
	g.Verify()
	return calls
}
