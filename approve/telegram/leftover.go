package telegram

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
)

// A leftover is a message that keeps its buttons if the daemon dies now. It
// holds no argument and no nonce, since it is written to a file.
type leftover struct {
	Chat    int64  `json:"chat"`
	Message int64  `json:"message"`
	Call    string `json:"call"`
	Summary string `json:"summary"`
}

// Remember keeps a list of the messages that have buttons, in a file of this
// bot's own in dir, and closes those that an earlier daemon left there. Call it
// once, before Show.
func (b *Bot) Remember(dir string) {
	name := sha256.Sum256([]byte(b.api.url + " " + b.api.token))
	b.change(func() {
		b.list = filepath.Join(dir, fmt.Sprintf("gate.cards-%x", name[:4]))
		if text, err := os.ReadFile(b.list); err == nil && json.Unmarshal(text, &b.listed) == nil {
			b.leftovers = slices.Clone(b.listed)
		}
	})
}

// saveList brings the file up to date. Only the sender calls it.
func (b *Bot) saveList() {
	b.mu.Lock()
	path, open := b.list, slices.Clone(b.leftovers)
	for _, c := range b.copies {
		if c.message != 0 && c.shown.phase == waiting {
			open = append(open, leftover{c.user, c.message, c.call.Card.ID, c.summary})
		}
	}
	same := slices.Equal(open, b.listed)
	b.listed = open
	b.mu.Unlock()
	if path == "" || same {
		return
	}
	var err error
	if text, _ := json.Marshal(open); len(open) == 0 {
		err = os.Remove(path)
	} else if err = os.WriteFile(path+".new", text, 0o600); err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		log.Printf("telegram: cannot note which cards are open: %v", err)
	}
}

// closeLeftover rewrites the oldest message that an earlier daemon left open.
func (b *Bot) closeLeftover(ctx context.Context, _ *cardCopy) *failure {
	b.mu.Lock()
	l := b.leftovers[0]
	b.mu.Unlock()
	p := inert(l.Chat, fmt.Sprintf("no longer waiting: daemonsudo ended before it could close this card. The receipt with the id %s says what became of the call.\n\n%s", l.Call, l.Summary))
	p["message_id"] = l.Message
	f := b.api.call(ctx, requestLimit, "editMessageText", p, nil)
	if f != nil && !f.refused() {
		return f
	}
	b.change(func() { b.leftovers = b.leftovers[1:] }) // if refused: it is deleted, or closed already
	return nil
}
