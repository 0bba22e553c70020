package policy

import (
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/daemonsudo/daemonsudo/policy/internal/yaml"
)

// Conditions and patterns that load, but match more or less than they seem to.
// Only Lint asks: no verdict depends on this file.

func (c *ruleCase) misreadings() (all []warning) {
	if c.globsCode() {
		all = append(all, warnAt(c.at, "%q also passes a second command or statement after \";\"; use \"runs\" or \"sql\" in place of the glob", c.label()))
	}
	for _, cond := range c.when {
		if text := misreadPath(cond.name); text != "" {
			all = append(all, warnAt(cond.operands[0], "%s", text))
		}
		for _, n := range cond.operands {
			if text := misreading(cond.operator, n.Text, c.then); text != "" {
				all = append(all, warnAt(n, "%s", text))
			}
		}
	}
	return all
}

// misreading describes a habit from other tools' patterns that operand shows.
func misreading(operator, operand string, then Action) string {
	holds := func(part string) bool { return strings.Contains(operand, part) }
	switch {
	case operator == "glob" && then == Auto && strings.HasPrefix(operand, "/") && holds("/*"):
		return `this glob also passes a path that leaves the folder by ".."; use "under"`
	case operator == "glob" && (holds("{") && holds(",") || holds("[") && holds("]")):
		return "a glob knows only * and ?, so these brackets match themselves; give a list of globs"
	case operator == "glob" && strings.HasPrefix(operand, "~/"):
		return "~ is not expanded, so this misses the same path written in full; begin the glob with */"
	case operator == "regex" && slashed(operand):
		return noSlashes
	case (operator == "equals" || operator == "in") && holds("*") && operand != "*":
		return `this * matches only itself; for a wildcard use "glob"`
	case operator == "under" && holds("*"):
		return "under takes a folder, so this * matches only itself; leave it out"
	case operator == "runs" && strings.Count(operand, "*") > strings.Count(operand, "/*"):
		return "in runs a * matches only itself; leave it out, since any words may follow"
	case operator == "runs" && holds(", "):
		return "this is one command with a comma in it; write several as a list, like [a, b]"
	}
	return ""
}

const noSlashes = "the slashes and flags around this pattern would have to match too; leave them out, and begin with (?i) to ignore case"

// slashed reports whether a pattern is written as JavaScript's /…/gi.
func slashed(expr string) bool {
	body := strings.TrimRight(expr, "gims")
	return len(body) > 2 && body[0] == '/' && body[len(body)-1] == '/' && (body[1] == '^' || len(body) < len(expr) && strings.Count(body, "/") == 2 && len(expr)-len(body) < 3)
}

// misreadName is misreading for a glob on tools' names.
func misreadName(glob string) string {
	if glob == "defaults" {
		return `this is a rule for a tool named "defaults"; move it out of "rules", to the start of its line`
	}
	if i := strings.IndexAny(glob, " ,|{[(^$"); i >= 0 {
		return fmt.Sprintf(`%q is matched with its %q as a letter of the tool's name; a glob knows only * and ?, so write one rule for each name, and conditions under "when"`, glob, glob[i:i+1])
	}
	return ""
}

// misreadPath is misreading for an argument's path, or a glob on one.
func misreadPath(path string) string {
	if strings.Contains(path, "[0]") || strings.Contains(path, "[*]") || strings.Contains(path, "[]") || strings.HasPrefix(path, "$.") {
		return "brackets and $ in a path match only themselves; write edits.0.path for one element of a list, and edits.path for all"
	}
	if strings.Contains(path, ",") {
		return "this is one path with a comma in it; give each its own entry"
	}
	return ""
}

// globsCode reports whether an auto trusts a shell line or SQL by a glob alone.
func (c *ruleCase) globsCode() (found bool) {
	for _, cond := range c.when {
		if cond.commands != nil || cond.classes != nil {
			return false
		}
		name := cond.path[len(cond.path)-1]
		found = found || cond.operator == "glob" && (name == "command" || name == "sql") &&
			slices.ContainsFunc(cond.operands, func(n *yaml.Node) bool { return strings.Contains(n.Text, "*") })
	}
	return found && c.then == Auto
}

// withheld returns the part of a "redact_text" pattern whose match is masked.
func withheld(re *syntax.Regexp) *syntax.Regexp {
	for _, sub := range re.Sub {
		if part := withheld(sub); part.Name == secretGroup {
			return part
		}
	}
	return re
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
