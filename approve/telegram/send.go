package telegram

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// A step makes one request for a copy, or a leftover, and notes what came of it.
type step func(context.Context, *cardCopy) *failure

// send brings the chats up to date until the bot closes. A failure that may
// pass pauses all requests, since rate limits and outages concern the whole bot.
func (b *Bot) send(ctx context.Context) {
	var pause backoff
	for {
		changed, last := b.queue.Changed(), b.closing.Err() != nil
		b.saveList()
		c, do := b.next(last)
		if do == nil {
			if last {
				return
			}
			select {
			case <-changed: // a yes that is short of the quorum
			case <-b.wake:
			case <-b.closing.Done():
			}
			continue
		}
		f := do(ctx, c)
		b.note(c, f)
		if f == nil || f.refused() {
			pause = 0
		} else if !pause.wait(ctx, f) {
			return
		}
	}
}

// next forgets the copies that are finished and picks the most urgent step:
// a question that somebody waits for, then a message that is out of date,
// then a new card, then a file that is late. A copy whose last request failed
// comes after all others, so that no one card can block the chat. Leftovers
// come last.
func (b *Bot) next(last bool) (*cardCopy, step) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.copies = slices.DeleteFunc(b.copies, func(c *cardCopy) bool {
		if last {
			c.phase = lastPhase(c)
		}
		return c.phase != waiting && (c.message == 0 || c.parked) || c.shown.phase == receipted
	})
	kinds := []struct {
		due func(*cardCopy) bool
		do  step
	}{
		{func(c *cardCopy) bool { return c.askWhy && c.open() }, b.askReason},
		{func(c *cardCopy) bool { return c.message != 0 && c.shown != c.state() && c.settled() }, b.update},
		{func(c *cardCopy) bool { return c.message == 0 && c.open() }, b.deliver},
		{func(c *cardCopy) bool { return c.file == fileDelayed && c.open() }, b.attach},
	}
	for _, stumbled := range []bool{false, true} {
		for _, kind := range kinds {
			if c := b.find(func(c *cardCopy) bool { return c.stumbled == stumbled && !c.parked && kind.due(c) }); c != nil {
				return c, kind.do
			}
		}
	}
	if len(b.leftovers) > 0 {
		return nil, b.closeLeftover
	}
	if b.sendFailure != nil && !b.sendFailure.refused() {
		b.sendFailure = nil // what it held up is no longer wanted
	}
	return nil, nil
}

func lastPhase(c *cardCopy) phase {
	switch {
	case isClosed(c.call.Receipt()):
		return receipted
	case isClosed(c.call.Done()):
		return decided
	}
	return abandoned
}

func (c *cardCopy) open() bool { return c.phase == waiting && !isClosed(c.call.Done()) }

// settled is false in the moment between a decision and the phase that follows it.
func (c *cardCopy) settled() bool { return c.phase != waiting || c.open() }

func (c *cardCopy) state() state {
	return state{c.phase, c.file, len(c.call.Yeses()), c.saidYes, c.nonce}
}

// note keeps the result of a request for Problem.
func (b *Bot) note(c *cardCopy, f *failure) {
	b.change(func() {
		if b.sendFailure = f; c == nil {
			return
		}
		c.stumbled = f != nil && f.code != http.StatusTooManyRequests
		if f == nil {
			delete(b.unreachable, c.user)
		} else if f.unreachable() {
			b.sendFailure, b.unreachable[c.user], c.parked = nil, true, true
		}
	})
}

// deliver sends a card for the first time, after its file if it needs one.
func (b *Bot) deliver(ctx context.Context, c *cardCopy) *failure {
	b.mu.Lock()
	now := c.state()
	b.mu.Unlock()
	v := render(c.call, now)
	if v.cut && now.file == fileUntried {
		return b.attach(ctx, c)
	}
	var sent message
	f := b.api.call(ctx, requestLimit, "sendMessage", v.params(c.user), &sent)
	b.change(func() {
		if f == nil {
			c.message, c.shown = sent.ID, now
		} else {
			c.parked = f.refused()
		}
	})
	return f
}

// attach sends the whole card as a file.
func (b *Bot) attach(ctx context.Context, c *cardCopy) *failure {
	f := b.api.sendDocument(ctx, c.user, fileName(&c.call.Card), c.call.Card.Text())
	b.change(func() {
		switch {
		case f == nil:
			c.file = fileSent
		case f.unreachable() || f.code == http.StatusTooManyRequests: // nothing to do with the file
		case f.refused():
			c.file = fileRefused
		default:
			c.file = fileDelayed
		}
	})
	return f
}

// update edits a message to show the present state.
func (b *Bot) update(ctx context.Context, c *cardCopy) *failure {
	b.mu.Lock()
	now, id := c.state(), c.message
	b.mu.Unlock()
	p := render(c.call, now).params(c.user)
	p["message_id"] = id
	f := b.api.call(ctx, requestLimit, "editMessageText", p, nil)
	if f != nil && (strings.Contains(f.text, "message is not modified") || strings.Contains(f.text, "message to edit not found")) {
		f = nil // it says so already, or the user has deleted it
	}
	if f == nil || f.refused() {
		b.change(func() { c.shown = now })
	}
	return f
}

// askReason sends the message that the user replies to with a reason. A
// message cannot have both buttons and a reply field, so this is a new one.
func (b *Bot) askReason(ctx context.Context, c *cardCopy) *failure {
	p := inert(c.user, fmt.Sprintf("Reply to this message to deny the call below. The agent reads your reply. Until then the call goes on waiting.\n\n%s", c.summary))
	p["reply_markup"] = params{"force_reply": true, "input_field_placeholder": "Why not?"}
	var sent message
	f := b.api.call(ctx, requestLimit, "sendMessage", p, &sent)
	if f == nil || f.refused() {
		b.change(func() { c.askWhy, c.question = false, sent.ID })
	}
	return f
}
