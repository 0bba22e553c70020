package policy

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"time"

	"github.com/daemonsudo/daemonsudo/policy/internal/yaml"
)

// Parse loads the text of a gate.yaml and runs the tests in it. Any fault
// refuses the whole file, with an error that begins "line L, column C: ".
func Parse(text []byte) (*Policy, error) {
	if len(text) > MaxSize {
		return nil, errors.New("line 1, column 1: the file is larger than the limit of 1 MiB")
	}
	root, err := yaml.Parse(text)
	if err != nil {
		return nil, err
	}
	if root.Kind == yaml.Null || root.Kind == yaml.Map && len(root.Keys) == 0 {
		return nil, root.Errorf("the file has no settings\nwrite at least \"defaults: approve\", or remove it and run \"daemonsudo init\"")
	}

	p := &Policy{Timeout: 10 * time.Minute, GrantMax: time.Hour, tools: newGlobSet(nil)}
	p.Web.Host, p.Web.Port, p.Web.PrintLink = "127.0.0.1", 4910, true
	p.Sudo.TTL, p.Sudo.Timeout, p.Sudo.Guard, p.Sudo.Enabled = 15*time.Minute, 2*time.Minute, "standard", true
	l := &loader{Policy: p}
	var tests []test
	l.section(root, fields{
		"defaults":    func(n *yaml.Node) { p.defaults = l.action(n) },
		"timeout":     func(n *yaml.Node) { p.Timeout = l.duration(n) },
		"wait":        func(n *yaml.Node) { p.Wait = l.duration(n) },
		"rules":       l.readRules,
		"tests":       func(n *yaml.Node) { tests = l.readTests(n) },
		"redact":      l.readRedact,
		"redact_text": l.readRedactText,
		"grants": func(n *yaml.Node) {
			l.section(n, fields{"max": func(n *yaml.Node) { p.GrantMax = l.duration(n) }})
		},
		"channels": func(n *yaml.Node) {
			l.section(n, fields{"web": l.readWeb, "telegram": l.readTelegram, "notify": l.readNotify})
		},
		"sudo":          l.readSudo,
		"people":        l.readPeople,
		"telemetry":     func(n *yaml.Node) { p.Telemetry = l.boolean(n) },
		"telemetry_url": func(n *yaml.Node) { p.TelemetryURL = l.address(n); l.needsNaming(n, "telemetry_url") },
	})
	if l.err != nil {
		return nil, l.err
	}
	if err := p.run(tests); err != nil {
		return nil, err
	}
	p.checkSettings(root)
	return p, nil
}

func (l *loader) needsNaming(n *yaml.Node, key string) {
	if l.namedOnly == nil {
		l.namedOnly = &yaml.Node{Text: key, Line: n.Line, Column: n.Column}
	}
}

// The characters of the name of an environment variable.
const nameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

func (l *loader) readWeb(n *yaml.Node) {
	l.section(n, fields{
		"host": func(n *yaml.Node) {
			l.Web.Host = l.text(n)
			if _, err := netip.ParseAddr(n.Text); err != nil && strings.Trim(n.Text, nameCharacters+".-") != "" {
				l.fail(n, "expected a host name or an IP address\nleave out http://, brackets and the port")
			}
		},
		"port":       func(n *yaml.Node) { l.Web.Port = int(l.integer(n, 0, math.MaxUint16)) },
		"print_link": func(n *yaml.Node) { l.Web.PrintLink = l.boolean(n) },
	})
}

func (l *loader) readTelegram(n *yaml.Node) {
	if n.Kind == yaml.Null {
		return
	}
	t := &Telegram{TokenEnv: "GATE_TELEGRAM_TOKEN"}
	l.Telegram = t
	l.section(n, fields{
		"token_env": func(n *yaml.Node) {
			if t.TokenEnv = l.text(n); strings.Trim(t.TokenEnv, nameCharacters) != "" {
				l.fail(n, "token_env is not the name of an environment variable\nwrite a name such as GATE_TELEGRAM_TOKEN, never the token: the ledger keeps this file's text")
			}
		},
		"allowed_users": func(n *yaml.Node) {
			for _, user := range l.collection(n, yaml.List) {
				t.AllowedUsers = append(t.AllowedUsers, l.telegramID(user))
			}
		},
		"api_url": func(n *yaml.Node) { t.APIURL = l.address(n); l.needsNaming(n, "api_url") },
	})
}

func (l *loader) telegramID(n *yaml.Node) int64 {
	if strings.Trim(n.Text, "0123456789") != "" {
		l.fail(n, "expected a Telegram user's id\nit is a positive number, not a user name or the id of a group")
	}
	return l.integer(n, 1, 1<<53)
}

func (l *loader) readNotify(n *yaml.Node) {
	for _, word := range l.collection(n, yaml.List) {
		l.Notify = append(l.Notify, l.text(word))
		l.needsNaming(n, "notify")
	}
}

func (l *loader) readSudo(n *yaml.Node) {
	l.section(n, fields{
		"ttl": func(n *yaml.Node) { l.Sudo.TTL = l.duration(n) },
		"timeout": func(n *yaml.Node) {
			if l.Sudo.Timeout = l.duration(n); l.Sudo.Timeout == 0 {
				l.fail(n, "a timeout of 0 would end every command at once\nto turn root commands off, write \"enabled: false\"")
			}
		},
		"guard":   func(n *yaml.Node) { l.Sudo.Guard = l.keyword(n, "guard", "standard", "strict", "off") },
		"enabled": func(n *yaml.Node) { l.Sudo.Enabled = l.boolean(n) },
	})
}

// readPeople refuses an identity under two names, which would let one person
// fill a quorum.
func (l *loader) readPeople(n *yaml.Node) {
	owners := map[string]string{}
	l.each(n, func(name, entry *yaml.Node) {
		person := Person{Name: l.name(name)}
		claim := func(n *yaml.Node, kind string, identity any) {
			key := fmt.Sprint(kind, " ", identity)
			if owner, taken := owners[key]; taken {
				l.fail(n, "%q has the same %s as %q\ngive each person one entry", person.Name, kind, owner)
			}
			owners[key] = person.Name
		}
		l.section(entry, fields{
			"telegram": func(n *yaml.Node) {
				person.Telegram = l.telegramID(n)
				claim(n, "telegram id", person.Telegram)
			},
			"uid": func(n *yaml.Node) {
				person.UID = new(int(l.integer(n, 0, math.MaxUint32-1)))
				claim(n, "uid", *person.UID)
			},
			"passkey": func(n *yaml.Node) {
				person.Passkey = strings.TrimSpace(l.text(n))
				claim(n, "passkey", person.Passkey)
			},
		})
		if len(entry.Keys) == 0 {
			l.warn(name, "%q has no telegram, uid or passkey, and so can decide nothing", person.Name)
		}
		l.People = append(l.People, person)
	})
}
