package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
)

// VerifyOptions are what the auditor brings. With none, a pass shows only that
// the receipts agree with the keys that came with them.
type VerifyOptions struct {
	// Keys, as "ed25519:HEX", are pins: one of them must vouch for the last
	// receipt, itself or through handovers.
	Keys []string

	// Checkpoints were kept elsewhere, and the chain must extend each. One
	// may hold no more than Seq and ReceiptHash.
	Checkpoints []Checkpoint

	// Inspect, if set, is called in order for each verified receipt that
	// names an approver, or for all with InspectAll. policy is the text with
	// the receipt's gate_hash, or nil. An error from it ends the verification.
	Inspect    func(r *Receipt, policy []byte) error
	InspectAll bool

	// Progress, if set, is told now and then how many receipts are verified,
	// and of how many, or 0 if that is not known.
	Progress func(done, total int64)
}

// A Report says what a verification covered.
type Report struct {
	ChainID  string `json:"chain_id"`
	Receipts int64  `json:"receipts"`
	First    int64  `json:"first"`
	Last     int64  `json:"last"`
	LastHash string `json:"last_hash"`

	// Head is the number in the checkpoint after the last receipt, or 0. The
	// receipts are the whole chain if First is 1 and Head is Last.
	Head   int64    `json:"head"`
	Pinned bool     `json:"pinned"`
	Keys   []KeyUse `json:"keys"`
	Notes  []string `json:"notes,omitempty"` // what an auditor should know, even of a valid chain
}

// A KeyUse is a key's part in a chain.
type KeyUse struct {
	Key    string `json:"key"`
	Kid    string `json:"kid"`
	From   int64  `json:"from"` // the receipt that it first signed, or that handed over to it
	How    string `json:"how"`  // "first", "handover", or "no handover"
	Pinned bool   `json:"pinned"`
}

// An Invalid is the error for receipts that fail verification, as opposed to
// receipts that could not be read.
type Invalid struct {
	Seq     int64  `json:"seq,omitempty"` // the receipt that breaks, or 0 if no one does
	Problem string `json:"problem"`
}

func (e *Invalid) Error() string {
	if e.Seq == 0 {
		return "chain INVALID: " + e.Problem
	}
	return fmt.Sprintf("chain INVALID at receipt #%d: %s", e.Seq, e.Problem)
}

func invalid(seq int64, format string, args ...any) error {
	return &Invalid{seq, fmt.Sprintf(format, args...)}
}

// Verify checks the whole ledger. If it is not valid, the error is an *Invalid.
func (r *Reader) Verify(o VerifyOptions) (report *Report, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	indexes := make(chan error)
	go func() { indexes <- checkIndexes(ctx, r.files.db) }()
	err = r.snapshot(func() (err error) {
		report, err = verify(o, r.items)
		if isDamage(err) {
			return invalid(0, "the file is damaged: %v", err)
		} else if err != nil {
			return err
		}
		return r.noteFile(report)
	})
	if err != nil {
		cancel() // in a table whose pages repeat, the check would never end
	}
	if err = cmp.Or(err, <-indexes); err != nil {
		return nil, err
	}
	return report, nil
}

// items presents the ledger as the bundle that it would export.
func (r *Reader) items(emit func(*item) error) error {
	var h header
	var stored []byte
	err := errors.Join(
		r.db.get("SELECT value FROM ledger_meta WHERE key = 'chain_id'", nil, &h.ChainID),
		r.db.get("SELECT value FROM ledger_meta WHERE key = 'checkpoint'", nil, &stored),
		r.db.get("SELECT seq FROM receipts ORDER BY seq DESC LIMIT 1", nil, &h.Last))
	if err != nil {
		return err
	}
	h.First = 1
	if err := emit(&item{header: &h}); err != nil {
		return err
	}

	var name, value string
	err = r.db.each("SELECT kid, public_hex FROM keys", nil, func() error {
		key, err := parseKey(algorithm + value)
		if err != nil || key.kid() != name {
			return nil // the receipts that name this kid then fail
		}
		return emit(&item{key: &key})
	}, &name, &value)
	if err != nil {
		return err
	}
	if has, err := r.db.hasTable("policies"); err != nil {
		return err
	} else if has {
		err := r.db.each("SELECT hash, text FROM policies", nil, func() error {
			return emit(&item{policy: &policyText{name, value}})
		}, &name, &value)
		if err != nil {
			return err
		}
	}

	var c columns
	var text any
	err = r.db.each("SELECT seq, id, ts, server, tool, decision, json FROM receipts ORDER BY seq", nil, func() error {
		row := c
		json, _ := text.(string)
		return emit(&item{receipt: []byte(json), columns: &row})
	}, &c.seq, &c.id, &c.ts, &c.server, &c.tool, &c.decision, &text)
	if err != nil || stored == nil {
		return err
	}
	return emit(&item{checkpoint: stored, isHead: true})
}

// checkIndexes has SQLite compare the indexes with the rows, since a doctored
// index could hide receipts from a filter.
func checkIndexes(ctx context.Context, path string) error {
	r, err := OpenReader(path)
	if err != nil {
		return err
	}
	defer r.Close()
	return r.snapshot(func() error {
		// The check walks the table from its end, one wait for the disk a page.
		// This walks it from its start, where the system reads ahead. Unlike
		// count(*), it cannot miss the end of ctx.
		r.db.conn.QueryRowContext(ctx, "SELECT total(1) FROM receipts NOT INDEXED").Scan(new(any))
		var verdict string
		err := r.db.conn.QueryRowContext(ctx, "PRAGMA integrity_check(receipts)").Scan(&verdict)
		if isDamage(err) || err == nil && verdict != "ok" {
			return invalid(0, "the file is damaged: SQLite's integrity check says %.200q", verdict)
		}
		return err
	})
}

// noteFile adds to a report what only a SQLite file can tell.
func (r *Reader) noteFile(report *Report) error {
	var secrets, open int
	if err := r.db.get("SELECT count(*) FROM keys WHERE secret_hex != ''", nil, &secrets); err != nil {
		return err
	}
	if secrets > 0 {
		report.Notes = append(report.Notes, "this file holds its private keys, as the original daemonsudo's did: whoever has a copy can forge receipts")
	}
	has, err := r.db.hasTable("records")
	if has {
		err = r.db.get("SELECT count(*) FROM records", nil, &open)
	}
	if open > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("open calls, recorded but with no receipt yet: %d", open))
	}
	return err
}

// An item is one line of a bundle, or its equal in a ledger. One of the
// fields in the first group is set.
type item struct {
	header     *header
	key        *publicKey
	policy     *policyText
	checkpoint []byte
	receipt    []byte

	isHead     bool     // the checkpoint must name the receipt before it
	isHandover bool     // the receipt is a key event from before the range
	columns    *columns // what the ledger indexes the receipt by

	facts // what a worker has found in the receipt
}

// A chunk is a run of items for one worker.
type chunk struct {
	items    []*item
	examined chan struct{}
}

// verify reads items from source, examines the receipts on all cores, and
// follows the chain through them in order. Only a few chunks exist at once.
func verify(o VerifyOptions, source func(emit func(*item) error) error) (*Report, error) {
	c, err := newChain(o)
	if err != nil {
		return nil, err
	}
	var keys sync.Map // publicKey by kid
	workers := runtime.GOMAXPROCS(0)
	work := make(chan *chunk, 2*workers+2)
	var running sync.WaitGroup
	defer running.Wait()
	defer close(work)
	for range workers {
		running.Go(func() {
			for ch := range work {
				for _, it := range ch.items {
					if it.receipt != nil {
						it.examine(&keys, &o)
					}
				}
				close(ch.examined)
			}
		})
	}

	var sent []*chunk
	var items []*item
	var size int
	var failure error
	// send hands out the items so far, and follows the oldest chunks until only keep are out.
	send := func(keep int) error {
		ch := &chunk{items, make(chan struct{})}
		work <- ch
		sent, items, size = append(sent, ch), nil, 0
		for ; len(sent) > keep && failure == nil; sent[0], sent = nil, sent[1:] {
			<-sent[0].examined
			failure = c.followAll(sent[0].items)
		}
		return failure
	}
	err = source(func(it *item) error {
		if it.key != nil {
			keys.LoadOrStore(it.key.kid(), *it.key)
		}
		items, size = append(items, it), size+len(it.receipt)
		if len(items) < 256 && size < 256<<10 {
			return nil
		}
		return send(cap(work) - 1)
	})
	// A fault among the items read comes before whatever stopped the reading.
	if failure != nil || send(0) != nil {
		return nil, failure
	}
	if err != nil {
		return nil, err
	}
	return c.finish()
}
