package install

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/daemonsudo/daemonsudo/mcp"
)

// settings is the text of a JSON object. It is edited in place, so that all
// but the changed member keeps its bytes.
type settings []byte

// A member is a key, and where its value stands in the text.
type member struct {
	key        string
	start, end int
}

// parseSettings accepts a file that holds one JSON object, or nothing.
func parseSettings(text []byte) (settings, error) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if len(bytes.TrimSpace(text)) == 0 {
		return settings("{}\n"), nil
	}
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal(text, new(json.RawMessage)), &syntax) {
		line := 1 + bytes.Count(text[:syntax.Offset], []byte("\n"))
		return nil, fmt.Errorf("line %d: not plain JSON in UTF-8, with no comments or trailing commas: %v", line, syntax)
	}
	if err := mcp.Check(text); err != nil {
		return nil, err
	}
	if !isObject(text) {
		return nil, errors.New("not a JSON object")
	}
	return text, nil
}

func isObject(text []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) }

// members lists none where s is not an object.
func (s settings) members() (list []member) {
	if !isObject(s) {
		return nil
	}
	dec := json.NewDecoder(bytes.NewReader(s))
	dec.Token()
	for dec.More() { // parseSettings has checked the text
		key, _ := dec.Token()
		var value json.RawMessage
		dec.Decode(&value)
		end := int(dec.InputOffset())
		list = append(list, member{key.(string), end - len(value), end})
	}
	return list
}

// get returns a member's text, or nil.
func (s settings) get(key string) settings {
	for _, m := range s.members() {
		if m.key == key {
			return s[m.start:m.end]
		}
	}
	return nil
}

// with sets a member, laid out like the first one. A nil value removes it.
func (s settings) with(key string, value []byte) settings {
	members := s.members()
	open, shut := bytes.IndexByte(s, '{')+1, bytes.LastIndexByte(s, '}')
	newline, indent := "\n", "  "
	if bytes.Contains(s, []byte("\r\n")) {
		newline = "\r\n"
	}
	if lead, _, ok := bytes.Cut(s[open:], []byte(`"`)); ok && bytes.Contains(lead, []byte("\n")) {
		indent = string(lead[bytes.LastIndexByte(lead, '\n')+1:])
	}
	var laidOut bytes.Buffer
	json.Indent(&laidOut, value, indent, indent)
	text := strings.ReplaceAll(laidOut.String(), "\n", newline)
	added := newline + indent + string(encode(key)) + ": " + text
	splice := func(from, to int, text string) settings { return slices.Concat(s[:from], settings(text), s[to:]) }

	switch i := slices.IndexFunc(members, func(m member) bool { return m.key == key }); {
	case i < 0 && value == nil:
		return s
	case len(members) == 0:
		return splice(open, shut, added+newline)
	case i < 0:
		last := members[len(members)-1].end
		return splice(last, last, ","+added)
	case value != nil:
		return splice(members[i].start, members[i].end, text)
	case i > 0:
		return splice(members[i-1].end, members[i].end, "")
	case len(members) == 1:
		return splice(open, shut, "")
	default:
		return splice(open, members[0].end+bytes.IndexByte(s[members[0].end:], ',')+1, "")
	}
}

// withHooks returns s without any handler of ours, and then with entries, which
// are by event. An entry takes the place of the one that it replaces.
func (s settings) withHooks(events []string, entry func(event string) any) (settings, error) {
	before := s.get("hooks")
	hooks := before
	if hooks == nil || string(hooks) == "null" {
		hooks = settings("{}")
	} else if !isObject(hooks) {
		return nil, errors.New(`"hooks" is not an object`)
	}
	all := slices.Clone(events)
	for _, m := range hooks.members() {
		if !slices.Contains(all, m.key) {
			all = append(all, m.key)
		}
	}
	changed := false
	for _, event := range all {
		wanted := slices.Contains(events, event)
		old := hooks.get(event)
		list, ok := elements(old)
		if !ok && wanted {
			return nil, fmt.Errorf(`"hooks.%s" is not a list`, event)
		}
		list, place := withoutOurs(list)
		if wanted {
			if place < 0 {
				place = len(list)
			}
			list = slices.Insert(list, place, encode(entry(event)))
		} else if place < 0 {
			continue
		}
		if now := encodeList(list); old == nil || !bytes.Equal(now, encode(json.RawMessage(old))) {
			hooks, changed = hooks.with(event, now), true
		}
	}
	if !changed {
		return s, nil
	}
	if len(hooks.members()) == 0 {
		hooks = nil
	}
	return s.with("hooks", hooks), nil
}

// withoutOurs takes our handlers out of a list of handlers or of groups, and
// returns where the first one was, or -1.
func withoutOurs(list []json.RawMessage) (kept []json.RawMessage, place int) {
	place = -1
	for _, element := range list {
		inner, _ := elements(settings(element).get("hooks"))
		inner, at := withoutOurs(inner)
		found := at >= 0 || ours(readHandler(element).text())
		if found && place < 0 {
			place = len(kept)
		}
		if !found {
			kept = append(kept, element)
		} else if len(inner) > 0 {
			kept = append(kept, json.RawMessage(settings(element).with("hooks", encodeList(inner))))
		}
	}
	return kept, place
}

// handlers returns all those of an event, in groups or not.
func (s settings) handlers(event string) (all []json.RawMessage) {
	list, _ := elements(s.get("hooks").get(event))
	for _, element := range list {
		inner, _ := elements(settings(element).get("hooks"))
		all = append(append(all, element), inner...)
	}
	return all
}

// readHandler leaves a field of another type empty: the handler is then someone else's.
func readHandler(text []byte) (h handler) {
	json.Unmarshal(text, &h)
	return h
}

// text is what a handler runs, as one line.
func (h handler) text() string {
	return strings.Join(append([]string{cmp.Or(h.Command, h.Bash)}, h.Args...), " ")
}

// elements returns those of a list. No text counts as an empty list.
func elements(text []byte) (list []json.RawMessage, ok bool) {
	ok = text == nil || json.Unmarshal(text, &list) == nil
	return list, ok
}

// encodeList returns nil for an empty list.
func encodeList(list []json.RawMessage) []byte {
	if len(list) == 0 {
		return nil
	}
	return encode(list)
}

// encode returns compact JSON, in which a shell's > and & stay readable.
func encode(v any) []byte {
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	enc.Encode(v) // only our own types and checked JSON come here
	return bytes.TrimSpace(b.Bytes())
}
