package wire

import "time"

// An Attach makes a connection a door. Its body is the text of the door's
// gate.yaml. With no body the daemon uses its own or, in system mode, reads the
// file that Path names.
type Attach struct {
	Kind    string // "proxy", "hook" or "sudo"
	Path    string
	Unnamed bool // a ./gate.yaml that nobody named with --config
	Again   bool // the text was read for an earlier daemon
	Missed  int  // calls refused while there was no daemon
}

// Settings are what a door needs to know of its policy. They answer an Attach,
// and come again as the notice "policy", with the new text, after a reload.
type Settings struct {
	TokenEnv             string // the variable whose value the door sends as "token"
	HasToken             bool   // the daemon's own environment has it
	SudoTTL, SudoTimeout time.Duration
	SudoEnabled          bool
	Notices              []string // for the door's stderr
}

// Parked is the interim answer to "authorize" for a call that must wait.
type Parked struct {
	ID      string
	Link    string // empty where no link may be printed
	Timeout time.Duration
}

// A Session tells of an agent's session starting or ending.
type Session struct {
	ID    string
	Ended bool
}

// Status is the daemon's state.
type Status struct {
	ID       string   `json:"id,omitempty"` // of the chain
	Mode     string   `json:"mode"`         // "user" or "system"
	PID      int      `json:"pid"`
	Version  string   `json:"version"`
	Ledger   string   `json:"ledger,omitempty"`
	Receipts int64    `json:"receipts"`
	Key      string   `json:"key,omitempty"`
	Pending  int      `json:"pending"`
	Doors    int      `json:"doors"`
	Grants   int      `json:"grants"`
	Policies []string `json:"policies,omitempty"`
	Pages    []string `json:"pages,omitempty"`
	Bots     int      `json:"telegram_bots"`
	Problems []string `json:"problems,omitempty"`
	Open     []string `json:"leaves_open,omitempty"` // what this mode does not stop
	Agents   []string `json:"agents,omitempty"`
}
