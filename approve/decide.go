package approve

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/daemonsudo/daemonsudo/ledger"
)

// MaxReason is how many characters the reason for a denial may have.
const MaxReason = 1000

// A Person is an entry under "people" in gate.yaml.
type Person struct {
	Name     string
	Telegram int64
	UID      *int
	Passkey  string
}

// An Audience is where a call's card goes and who may decide it, as the
// call's own gate.yaml had it.
type Audience struct {
	Bot           string // the key of its Telegram bot, or ""
	TelegramUsers []int64
	People        []Person
	System        bool
}

// An Answer is what someone said to a card, and how the channel knows them.
type Answer struct {
	Approve bool
	For     time.Duration // with a yes: also make a grant for this long
	Reason  string        // with a no: words for the model

	Channel  string            // "web", "terminal", "telegram" or "passkey"
	UID      *int              // terminal: from the kernel
	Telegram int64             // telegram: the sender's id
	Passkey  *ledger.Assertion // passkey: over Card.Challenge
}

// Challenge returns what a passkey signs to say yes, or no, to this call.
func (c *Card) Challenge(approve bool) []byte {
	decision := ledger.Denied
	if approve {
		decision = ledger.Approved
	}
	return ledger.Challenge(c.ChainID, c.ID, c.Tool, c.ArgsHash, c.GateHash, decision)
}

// Decide takes an answer to the call with that id. It returns nil if the
// answer counted; a yes short of the quorum leaves the call waiting. After an
// error the answer has had no effect.
func (q *Queue) Decide(id string, a Answer) error {
	p := q.Recall(id)
	if p == nil {
		return ErrNotPending
	}
	user, named, err := p.identify(a)

	q.mu.Lock()
	defer q.mu.Unlock()
	// By the wall clock, since timers stand still while a laptop sleeps.
	if !time.Now().Round(0).Before(p.Card.Deadline) {
		p.endLocked(Outcome{Decision: ledger.Timeout})
	}
	if p.outcome.Decision != "" {
		if err != nil {
			return ErrNotPending
		}
		return fmt.Errorf("%w: %s", ErrNotPending, p.closingLocked())
	}
	if err != nil {
		return err
	}
	by := ledger.Approver{Channel: a.Channel, User: user, LatencyMS: time.Since(p.Card.Asked).Milliseconds()}
	if a.Channel == "passkey" {
		by.Passkey = a.Passkey
	}
	if a.Approve {
		return p.sayYes(by, named, a.For)
	}
	reason := strings.TrimSpace(strings.ToValidUTF8(a.Reason, "\uFFFD"))
	if utf8.RuneCountInString(reason) > MaxReason {
		return fmt.Errorf("the reason is longer than %d characters", MaxReason)
	}
	p.endLocked(Outcome{Decision: ledger.Denied, Reason: reason, By: []ledger.Approver{by}})
	return nil
}

// sayYes needs the queue's mutex.
func (p *Pending) sayYes(by ledger.Approver, named bool, grant time.Duration) error {
	c := &p.Card
	switch {
	case grant != 0 && (c.GrantMax <= 0 || c.Approvers > 1):
		return errors.New("no grant can cover this call\napprove it once instead")
	case grant < 0 || grant > c.GrantMax:
		return fmt.Errorf("a grant must last between 0 and %s (grants.max)", span(c.GrantMax))
	case c.Approvers > 1 && !named:
		return fmt.Errorf("this call needs %d different people, and %s is not under people in gate.yaml\n"+
			"answer from a uid, Telegram id or passkey that is", c.Approvers, by.User)
	case slices.ContainsFunc(p.yeses, func(yes ledger.Approver) bool { return yes.User == by.User }):
		return fmt.Errorf("%s has said yes already\nthis call needs %d different people", Visible(by.User), c.Approvers)
	}
	p.yeses = append(p.yeses, by)
	if len(p.yeses) < c.Approvers {
		p.queue.announce()
		return nil
	}
	p.endLocked(Outcome{Decision: ledger.Approved, For: grant, By: slices.Clone(p.yeses)})
	return nil
}

// identify returns the name under which an answer is recorded and whether
// that is one of the people, or why its sender may not decide this call.
func (p *Pending) identify(a Answer) (user string, named bool, err error) {
	var is func(Person) bool
	switch {
	case a.Channel == "web":
		if p.Audience.System {
			return "", false, errors.New("in system mode a decision on the page needs a passkey\nrun \"daemonsudo enroll NAME\" to make one")
		}
		return "web", false, nil
	case a.Channel == "terminal" && a.UID != nil:
		if p.Audience.System && *a.UID == p.Card.UID {
			return "", false, errors.New("the account that made a call cannot decide it\nanswer from another account, by Telegram or with a passkey")
		}
		user = fmt.Sprintf("uid:%d", *a.UID)
		is = func(person Person) bool { return person.UID != nil && *person.UID == *a.UID }
	case a.Channel == "telegram" && a.Telegram != 0:
		user = strconv.FormatInt(a.Telegram, 10)
		if !slices.Contains(p.Audience.TelegramUsers, a.Telegram) {
			return "", false, fmt.Errorf("user %s is not in allowed_users", user)
		}
		is = func(person Person) bool { return person.Telegram == a.Telegram }
	case a.Channel == "passkey" && a.Passkey != nil:
		challenge := p.Card.Challenge(a.Approve)
		for _, person := range p.Audience.People {
			if person.Passkey != "" && a.Passkey.Verify(person.Passkey, challenge) == nil {
				return person.Name, true, nil
			}
		}
		return "", false, errors.New("no passkey under people signed this decision on this call")
	default:
		return "", false, errors.New("the answer does not say who gave it")
	}
	if i := slices.IndexFunc(p.Audience.People, is); i >= 0 {
		return p.Audience.People[i].Name, true, nil
	}
	if p.Audience.System {
		return "", false, fmt.Errorf("%s is not under people in gate.yaml", user)
	}
	return user, false, nil
}
