package mcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// An Authorizer rules on a call, and records a Request with a Fault. It calls
// parked, at most once, if the call has to wait for a person. It returns soon
// after ctx ends.
type Authorizer func(ctx context.Context, r *Request, parked func()) Ruling

// A Ruling lets a call run if Done is set. The zero Ruling refuses.
type Ruling struct {
	Done    func(Ending) // called exactly once
	Refusal string       // for the model
}

// An Ending is what became of a call that was allowed to run.
type Ending struct {
	Forwarded     bool
	Reply         []byte // the raw result or error; nil if none came
	Failed        bool
	InputRequired bool
	Reason        string // why it was not forwarded, or has no reply
}

const (
	maxUndecided = 256             // calls read ahead of their verdicts
	cancelGrace  = 2 * time.Second // for the reply to a cancelled call
)

var (
	errCancelled  = errors.New("cancelled by the client")
	errClientGone = errors.New("the client has gone")
)

// A Relay stands between a client and a server. The only place where it gives
// the server a tool call is forward.
type Relay struct {
	authorize Authorizer
	toClient  *lineWriter
	toServer  chan func(io.Writer) // in order; a server that is slow to read hides no cancel or EOF
	queueing  sync.Mutex
	undecided chan struct{} // one token for each call that is neither parked nor settled
	deciding  sync.WaitGroup
	ending    chan struct{}

	clientGone context.Context
	leave      context.CancelFunc

	mu             sync.Mutex
	calls          map[string]*call // by idKey, until answered
	others         map[string]bool  // ids of the other unanswered requests
	client, server string
	ended          error // why the server takes no more calls
}

type call struct {
	id   []byte
	void context.CancelCauseFunc
	done func(Ending) // set once the call is forwarded
}

// NewRelay returns a relay that writes to the given client and server.
func NewRelay(client, server io.Writer, authorize Authorizer) *Relay {
	r := &Relay{
		authorize: authorize,
		toClient:  &lineWriter{w: client},
		toServer:  make(chan func(io.Writer), maxUndecided),
		ending:    make(chan struct{}),
		undecided: make(chan struct{}, maxUndecided),
		calls:     map[string]*call{},
		others:    map[string]bool{},
	}
	r.clientGone, r.leave = context.WithCancel(context.Background())
	go func() {
		for {
			select {
			case write := <-r.toServer:
				write(server)
			case <-r.ending:
				return
			}
		}
	}()
	return r
}

// send queues a line for the server. If the server has died, End answers for it.
func (r *Relay) send(line []byte) {
	r.queue(func(server io.Writer) { server.Write(line) })
}

func (r *Relay) queue(write func(io.Writer)) {
	select {
	case r.toServer <- write:
	case <-r.ending:
	}
}

// ClientGone is closed when the client's output has ended.
func (r *Relay) ClientGone() <-chan struct{} { return r.clientGone.Done() }

// FromClient relays until the client's output ends. It then voids the calls
// that wait for a person, and returns when the others have been forwarded.
func (r *Relay) FromClient(client io.Reader) {
	turn := make(chan struct{})
	close(turn)
	for f, line := range frames(client) {
		if f.call == nil {
			r.pass(f, line)
		}
		if f.call == nil { // pass may have found a fault
			continue
		}
		r.undecided <- struct{}{}
		ctx, void := context.WithCancelCause(context.Background())
		c := &call{id: bytes.Clone(f.call.ID), void: void}
		if !r.admit(f, c) {
			return
		}
		mine, next := turn, make(chan struct{})
		turn = next
		go r.decide(ctx, f, c, line, mine, next)
	}
	r.leave()
	<-turn
	written := make(chan struct{})
	r.queue(func(io.Writer) { close(written) })
	select {
	case <-written:
	case <-r.ending:
	}
}

// pass forwards a frame that holds no call, unless it borrows a call's id or
// only cancels a call that the server never saw.
func (r *Relay) pass(f *frame, line []byte) {
	r.mu.Lock()
	for i, m := range f.messages {
		if m.id != nil && r.calls[idKey(m.id)] != nil {
			f.refuseID(i)
		}
	}
	forward := f.call == nil
	for _, m := range f.messages {
		if f.call != nil {
			break
		}
		if m.id != nil {
			r.others[idKey(m.id)] = true
		}
		switch m.method {
		case "initialize":
			r.client = identity(member(m.params, "clientInfo"))
		case methodCancel:
			forward = r.cancel(idKey(member(m.params, "requestId"))) || f.batch
		}
	}
	r.mu.Unlock()
	if forward {
		r.queueing.Lock()
		defer r.queueing.Unlock()
		r.send(line)
	}
}

// refuseID refuses a frame for the id of its i-th message. The answer must not
// carry that id, or the client would take it for the earlier request's.
func (f *frame) refuseID(i int) {
	f.refuse(fmt.Errorf("the id %s is in use by a request that has no answer yet", f.messages[i].id))
	f.messages[i].id = nil
}

// cancel reports whether the server may know the request.
func (r *Relay) cancel(key string) bool {
	delete(r.others, key)
	c := r.calls[key]
	if c == nil {
		return true
	}
	if c.done == nil {
		c.void(errCancelled)
		delete(r.calls, key)
		return false
	}
	time.AfterFunc(cancelGrace, func() {
		if r.take(key, c) {
			c.done(Ending{Forwarded: true, Reason: "cancelled by the client after it was forwarded"})
		}
	})
	return true
}

// admit gives a call its id. It reports false once the relay has ended.
func (r *Relay) admit(f *frame, c *call) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended != nil {
		return false
	}
	for i, m := range f.messages {
		if key := idKey(m.id); m.id != nil && (r.calls[key] != nil || r.others[key]) {
			f.refuseID(i)
		}
	}
	if f.call.Fault == "" {
		r.calls[idKey(c.id)] = c
	}
	if f.call.Client == "" {
		f.call.Client = r.client
	}
	f.call.Server, f.call.out = r.server, r.toClient
	r.deciding.Add(1)
	return true
}

// decide takes one call from its question to its refusal or forwarding. Calls
// reach the server in the client's order: each waits for its turn, and gives
// up its place if it is parked.
func (r *Relay) decide(ctx context.Context, f *frame, c *call, line []byte, turn, next chan struct{}) {
	defer r.deciding.Done()
	defer c.void(nil)
	yield := sync.OnceFunc(func() { <-turn; close(next); <-r.undecided })
	defer yield()

	// FromServer holds this lock until it has reported a reply, so that a call
	// sent in answer to that reply is recorded after it.
	r.toClient.Lock()
	out := r.toClient
	out.Unlock()

	unpark := func() {}
	ruling := r.authorize(ctx, f.call, func() {
		yield()
		stay := context.AfterFunc(r.clientGone, func() { c.void(errClientGone) })
		quiet := f.call.KeepAlive("waiting for a person's approval")
		unpark = func() { stay(); quiet() }
	})
	unpark()
	<-turn

	switch {
	case f.call.Fault != "":
		out.send(f.refusal())
	case ruling.Done != nil && r.forward(ctx, c, line, ruling.Done):
	case r.take(idKey(c.id), c): // false for a cancelled call, which gets no answer
		if ctx.Err() != nil {
			ruling.Refusal = fmt.Sprintf("daemonsudo did not run this call: %v.", context.Cause(ctx))
		}
		out.send(resultReply(c.id, Result{Text: ruling.Refusal, IsError: true}))
	}
}

// forward gives the server an allowed call, unless it is void by now. Holding
// queueing meanwhile keeps a cancel from overtaking the call.
func (r *Relay) forward(ctx context.Context, c *call, line []byte, done func(Ending)) bool {
	r.queueing.Lock()
	r.mu.Lock()
	void := context.Cause(ctx)
	if void == nil {
		c.done = done
	}
	r.mu.Unlock()
	if void == nil {
		r.send(line)
	}
	r.queueing.Unlock()
	if void != nil {
		done(Ending{Reason: void.Error()})
	}
	return void == nil
}

// take frees a call's id, and reports whether the call was still open.
func (r *Relay) take(key string, c *call) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls[key] != c {
		return false
	}
	delete(r.calls, key)
	return true
}

// Busy reports whether any request is unanswered.
func (r *Relay) Busy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.calls)+len(r.others) > 0
}

// End, which is called once, voids every call that is not yet forwarded, and gives up on the rest.
// Each is reported first and then answered, since the client may not be reading.
func (r *Relay) End(why string) {
	var lost []*call
	r.mu.Lock()
	r.ended = errors.New(why)
	close(r.ending)
	for key, c := range r.calls {
		c.void(r.ended)
		if c.done != nil {
			lost = append(lost, c)
			delete(r.calls, key)
		}
	}
	r.mu.Unlock()
	for _, c := range lost {
		c.done(Ending{Forwarded: true, Reason: why})
	}
	for _, c := range lost {
		r.toClient.send(errorReply(c.id, codeInternal, "daemonsudo: "+why+" before this call was answered; it may or may not have taken effect"))
	}
	r.deciding.Wait()
}
