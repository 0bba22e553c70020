package daemon

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/daemonsudo/daemonsudo/gate/internal/wire"
)

// The operations that look after the daemon itself.

func hello(d *daemon, r *request) (any, error) {
	var theirs wire.Hello
	if err := r.Decode(&theirs); err != nil {
		return nil, err
	}
	ours := wire.Hello{Protocol: wire.Protocol, Release: wire.Release, System: d.System}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.OnDemand && theirs.NewerThanUs() && len(d.peers) == 1 {
		ours.Leaving = true
		d.quit()
	}
	return ours, nil
}

func stop(d *daemon, r *request) (any, error) {
	d.quit()
	<-d.ended
	return nil, d.endErr
}

func yield(d *daemon, r *request) (any, error) {
	if !d.OnDemand {
		return nil, fmt.Errorf("\"daemonsudo serve\" is running already for this ledger, as pid %d\nuse \"daemonsudo reload\", or \"daemonsudo stop\" first", os.Getpid())
	}
	return stop(d, r)
}

func rotate(d *daemon, r *request) (any, error) {
	err := d.store.Rotate()
	return map[string]string{"key": d.store.Key()}, err
}

// reload reads again each file in use. One that fails keeps its old text in force.
func reload(d *daemon, r *request) (any, error) {
	d.mu.Lock()
	loaded, failure := d.readAgain()
	d.prunePages()
	if !d.OnDemand {
		d.bind(d.own, "")
	}
	var notices []func()
	for p := range d.peers {
		if p.door == nil {
			continue
		}
		var text []byte
		if p.file != nil && !d.System {
			text = p.file.Text
		}
		s := d.settings(p)
		s.Notices = nil
		notices = append(notices, func() { p.notify("policy", s, text) })
	}
	d.mu.Unlock()
	for _, send := range notices {
		send()
	}
	if failure != nil {
		return nil, fmt.Errorf("%w\nwhat could not be loaded keeps its earlier text in force", failure)
	}
	return loaded, d.store.Flush()
}

func status(d *daemon, r *request) (any, error) {
	s := wire.Status{Mode: d.mode(), PID: os.Getpid(), Version: wire.Release, Open: d.leftOpen(r.uid)}
	if d.System && !d.isAdmin(r.uid) && !d.isPerson(r.uid) {
		return s, nil
	}
	d.store.Flush()
	s.ID, s.Ledger, s.Key, s.Receipts = d.store.ChainID(), d.DB, d.store.Key(), d.store.Head()
	s.Pending, s.Grants = len(d.queue.List()), len(d.gate.Grants())
	if err := d.store.Err(); err != nil {
		s.Problems = append(s.Problems, "calls are refused: "+err.Error())
	}
	s.Problems = append(s.Problems, d.store.Notices()...)

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ownErr != nil {
		s.Problems = append(s.Problems, "calls under the daemon's own policy are refused: "+d.ownErr.Error())
	}
	s.Problems = append(s.Problems, slices.Sorted(maps.Values(d.problems))...)
	s.Policies = []string{d.own.String()}
	for p := range d.peers {
		if p.door != nil {
			s.Doors++
			s.Policies = append(s.Policies, d.fileOf(p).String())
		}
	}
	slices.Sort(s.Policies)
	s.Policies = slices.Compact(s.Policies)
	for _, page := range d.pages {
		s.Pages = append(s.Pages, page.URL())
	}
	slices.Sort(s.Pages)
	for _, bot := range d.bots {
		if s.Bots++; bot.Problem() != "" {
			s.Problems = append(s.Problems, bot.Problem())
		}
	}
	return s, nil
}
