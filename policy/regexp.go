package policy

import (
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/daemonsudo/daemonsudo/policy/internal/yaml"
)

// A pattern is a regular expression of the file.
type pattern struct {
	*regexp.Regexp
	at   *yaml.Node
	tree *syntax.Regexp
	// Every match holds one of these, if there are any. Looking for them first
	// is many times as fast as running the pattern over a long text.
	needles []needle
}

type needle struct {
	text   string
	folded bool
}

// pattern compiles expr, which is the text of n or made from it. It returns
// nil after an error.
func (l *loader) pattern(n *yaml.Node, expr string) *pattern {
	if strings.Contains(expr, "\b") {
		l.fail(n, "in double quotes \\b is a backspace, not the edge of a word\nput the pattern in 'single quotes'")
	}
	re, err := regexp.Compile(expr)
	if err != nil {
		l.fail(n, "%v\nthe syntax is RE2's, which has no look-around and no back-references", err)
		return nil
	}
	tree, _ := syntax.Parse(expr, syntax.Perl) // it has just compiled
	return &pattern{re, n, tree, needles(tree)}
}

// needles returns texts of which every match of re holds one, or nil.
func needles(re *syntax.Regexp) (all []needle) {
	switch re.Op {
	case syntax.OpLiteral:
		if re.Flags&syntax.FoldCase != 0 {
			return []needle{{foldCase(string(re.Rune)), true}}
		}
		return []needle{{string(re.Rune), false}}
	case syntax.OpCapture, syntax.OpPlus:
		return needles(re.Sub[0])
	case syntax.OpConcat:
		for _, part := range re.Sub {
			if some := needles(part); some != nil && (all == nil || shortest(some) > shortest(all)) {
				all = some
			}
		}
	case syntax.OpAlternate:
		for _, choice := range re.Sub {
			some := needles(choice)
			if some == nil {
				return nil
			}
			all = append(all, some...)
		}
	}
	return all
}

func shortest(needles []needle) int {
	least := math.MaxInt
	for _, n := range needles {
		least = min(least, len(n.text))
	}
	return least
}

// foldCase maps the letters that a pattern or some JSON reader takes as equal,
// such as s, S and ſ, to one.
func foldCase(text string) string { return strings.ToLower(strings.ToUpper(text)) }

// A haystack is a text for several patterns, whose case is folded at most once.
type haystack struct{ text, folded string }

// mayMatch is false only if p matches nowhere in the text.
func (h *haystack) mayMatch(p *pattern) bool {
	return p.needles == nil || slices.ContainsFunc(p.needles, func(n needle) bool {
		if !n.folded {
			return strings.Contains(h.text, n.text)
		}
		if h.folded == "" {
			h.folded = foldCase(h.text)
		}
		return strings.Contains(h.folded, n.text)
	})
}
