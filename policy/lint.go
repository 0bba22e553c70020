package policy

import (
	"cmp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/daemonsudo/daemonsudo/policy/internal/yaml"
)

// A warning is about something that loads but is unlikely to be meant.
type warning struct {
	line int
	text string
}

func warnAt(n *yaml.Node, format string, args ...any) warning {
	return warning{n.Line, n.Errorf(format, args...).Error()}
}

func (p *Policy) warn(n *yaml.Node, format string, args ...any) {
	p.warnings = append(p.warnings, warnAt(n, format, args...))
}

// checkSettings warns of settings that do nothing in this combination.
func (p *Policy) checkSettings(root *yaml.Node) {
	for _, key := range root.Keys {
		switch {
		case key.Text == "timeout" && p.Timeout == 0:
			p.warn(key, "a timeout of 0 refuses every call that needs approval")
		case key.Text == "wait" && p.Wait > 0 && p.Wait >= p.Timeout:
			p.warn(key, "wait has no effect, since it is not shorter than timeout")
		case key.Text == "telemetry" && p.Telemetry && p.TelemetryURL == "":
			p.warn(key, "telemetry is on but there is no telemetry_url, so nothing is sent")
		case key.Text == "channels" && p.Telegram != nil && len(p.Telegram.AllowedUsers) == 0:
			p.warn(key, "telegram has no allowed_users, so nobody can decide there")
		}
	}
}

// Lint returns warnings, in file order, each beginning "line L, column C: ".
// It compares every pair of rules, so it is for authors and not for each load.
func (p *Policy) Lint() []string {
	all := slices.Clone(p.warnings)
	for i := range p.rules {
		all = append(all, p.lintRule(i)...)
	}
	for _, pattern := range p.redactText {
		if re, err := syntax.Parse(pattern.String(), syntax.Perl); err == nil && repeatsAny(re, ";&|`$\n", false) {
			all = append(all, warnAt(pattern.at, "this pattern can match a shell's ; & | ` $ or a line break, so a command could hide in it; list the characters of the secret, like [A-Za-z0-9_-]+"))
		}
	}
	slices.SortStableFunc(all, func(a, b warning) int { return cmp.Compare(a.line, b.line) })
	var texts []string
	for _, w := range all {
		texts = append(texts, w.text)
	}
	return texts
}

// Globs returns the globs under "rules" that match a tool's name, in the order
// in which they are tried, and the others.
func (p *Policy) Globs(tool string) (matching, others []string) {
	found := p.tools.matching(tool)
	for i, r := range p.rules {
		if slices.Contains(found, i) {
			matching = append(matching, r.at.Text)
		} else {
			others = append(others, r.at.Text)
		}
	}
	return matching, others
}

func (p *Policy) lintRule(index int) (all []warning) {
	r := p.rules[index]
	// A glob that matches this one's text, with its wildcards as strangers, matches all that it does.
	var earlier []*ruleCase
	long, short := strings.NewReplacer("*", strings.Repeat("\x00", 64), "?", "\x00"), strings.NewReplacer("*", "", "?", "\x00")
	alsoShort := p.tools.matching(short.Replace(r.at.Text))
	for _, i := range p.tools.matching(long.Replace(r.at.Text)) {
		if i < index && slices.Contains(alsoShort, i) {
			earlier = append(earlier, p.rules[i].cases...)
		}
	}
	for _, c := range r.cases {
		if i := slices.IndexFunc(earlier, func(e *ruleCase) bool { return e.covers(c) }); i >= 0 {
			verb := "comes first"
			if earlier[i].then == Auto && c.then == Deny {
				verb = "shadows this denial"
			}
			all = append(all, warnAt(c.at, "%q cannot be reached: %q on line %d %s", c.label(), earlier[i].label(), earlier[i].at.Line, verb))
		} else if c.then == Deny {
			all = append(all, p.shadows(index, c)...)
		}
		if c.approvers > max(len(p.People), 1) {
			all = append(all, warnAt(c.at, "%q needs %d approvers, but \"people\" lists %d", c.label(), c.approvers, len(p.People)))
		}
		earlier = append(earlier, c)
	}
	return all
}

// shadows warns of each auto that takes some of the calls from a denial in the
// rule at index.
func (p *Policy) shadows(index int, denial *ruleCase) (all []warning) {
	for _, r := range p.rules[:index+1] {
		name, ok := commonName(r.at.Text, p.rules[index].at.Text)
		// A bare "*": deny is the floor under the other rules, like defaults.
		if !ok || r.at != p.rules[index].at && literals(p.rules[index].at.Text) == 0 && len(denial.when) == 0 {
			continue
		}
		for _, c := range r.cases {
			if c == denial || len(c.when) == 0 && c.then != Auto {
				break
			}
			// Exceptions before a closing "then: deny" are the point of writing one.
			if c.then == Auto && (len(c.when) == 0 || len(denial.when) > 0 && c.overlaps(denial)) {
				all = append(all, warnAt(c.at, "%q shadows %q on line %d: it is tried first for a tool such as %q", c.label(), denial.label(), denial.at.Line, name))
			}
		}
	}
	return all
}

// commonName returns a name that both globs match, if there is one.
func commonName(first, second string) (string, bool) {
	a, b := []rune(first), []rune(second)
	tried := map[[2]int]bool{}
	var from func(i, j int) (string, bool)
	from = func(i, j int) (string, bool) {
		if done := i == len(a) && j == len(b); done || tried[[2]int{i, j}] {
			return "", done
		}
		tried[[2]int{i, j}] = true
		starA, starB := i < len(a) && a[i] == '*', j < len(b) && b[j] == '*'
		if starA {
			if name, ok := from(i+1, j); ok {
				return name, true
			}
		}
		if starB {
			if name, ok := from(i, j+1); ok {
				return name, true
			}
		}
		if i == len(a) || j == len(b) {
			return "", false
		}
		wildA, wildB, next := starA || a[i] == '?', starB || b[j] == '?', a[i]
		switch {
		case wildA && wildB:
			next = 'x'
		case wildA:
			next = b[j]
		case !wildB && next != b[j]:
			return "", false
		}
		if !starA {
			i++
		}
		if !starB {
			j++
		}
		rest, ok := from(i, j)
		return string(next) + rest, ok
	}
	return from(0, 0)
}

// covers reports whether c plainly holds whenever later does.
func (c *ruleCase) covers(later *ruleCase) bool {
	for _, wide := range c.when {
		// An auto's "runs" is narrower than the same words in a stricter case.
		if wide.commands != nil && c.then == Auto && later.then != Auto || !slices.ContainsFunc(later.when, wide.covers) {
			return false
		}
	}
	return true
}

// overlaps reports whether c and other might hold for one call.
func (c *ruleCase) overlaps(other *ruleCase) bool {
	for _, a := range c.when {
		for _, b := range other.when {
			if slices.Equal(a.path, b.path) && a.excludes(b) {
				return false
			}
		}
	}
	return true
}

// covers reports whether c plainly holds whenever narrow does.
func (c *condition) covers(narrow *condition) bool {
	if !slices.Equal(c.path, narrow.path) {
		return false
	}
	if c.present != nil {
		return *c.present == (narrow.present == nil || *narrow.present)
	}
	return !slices.ContainsFunc(narrow.operands, func(n *yaml.Node) bool { return !c.takes(narrow.operator, n) })
}

// excludes reports whether no value can satisfy both conditions. Only those
// that name their values, folders, commands or bounds can be told apart.
func (c *condition) excludes(other *condition) bool {
	if c.present != nil || other.present != nil {
		return (c.present == nil || *c.present) != (other.present == nil || *other.present)
	}
	a, b := c.family(), other.family()
	if a != "equals" && b != "equals" && a != b || a == b && (a == "glob" || a == "regex") {
		return false
	}
	meets := func(x, y *condition) bool {
		return slices.ContainsFunc(y.operands, func(n *yaml.Node) bool {
			if a == "bound" && b == "bound" {
				return x.operator[0] == y.operator[0] || x.takes("equals", n) && y.takes("equals", x.operands[0])
			}
			return x.takes(y.operator, n)
		})
	}
	return !meets(c, other) && !meets(other, c)
}

func (c *condition) family() string {
	switch c.operator {
	case "in":
		return "equals"
	case "gt", "gte", "lt", "lte":
		return "bound"
	}
	return c.operator
}

// takes reports whether c plainly holds for every value that one operand of
// the given operator does.
func (c *condition) takes(operator string, n *yaml.Node) bool {
	for _, own := range c.operands {
		if operator == c.operator && own.Kind == n.Kind && own.Text == n.Text ||
			operator == "runs" && c.operator == "runs" && strings.HasPrefix(n.Text, own.Text+" ") {
			return true
		}
	}
	// For these, it is enough that c holds for the operand itself.
	switch {
	case c.scalar == nil:
		return false
	case operator == "equals" || operator == "in":
	case operator == "under" && c.operator == "under":
	case operator == "glob" && c.operator == "glob" && !slices.ContainsFunc(c.operands, func(n *yaml.Node) bool { return strings.Contains(n.Text, "?") }):
	case c.family() == "bound" && operator[:2] == c.operator[:2]:
	default:
		return false
	}
	holds, _ := c.scalar(jsonValue(n), "")
	return holds
}

// repeatsAny reports whether re repeats something that can match one of chars.
func repeatsAny(re *syntax.Regexp, chars string, repeated bool) bool {
	switch re.Op {
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return repeated
	case syntax.OpCharClass:
		for bounds := range slices.Chunk(re.Rune, 2) {
			if repeated && strings.ContainsFunc(chars, func(r rune) bool { return bounds[0] <= r && r <= bounds[1] }) {
				return true
			}
		}
	case syntax.OpStar, syntax.OpPlus, syntax.OpRepeat:
		repeated = true
	}
	return slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return repeatsAny(sub, chars, repeated) })
}
