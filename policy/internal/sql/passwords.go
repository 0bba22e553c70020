package sql

import "strings"

// Passwords returns the start and end in text of each string that follows
// PASSWORD in a CREATE or ALTER of a role, user or user mapping, also inside a
// DO block. The quotes are not part of it. It stops where there is doubt about
// what is a string, since a statement could then hide in one.
func Passwords(text string) [][]int { return passwords(text, true) }

func passwords(text string, outermost bool) (spans [][]int) {
	l := lexer{src: text}
	var first, last token
	ofRole := false
	for t := l.next(); t.kind != end && l.doubt == ""; last, t = t, l.next() {
		switch {
		case t.is(";"):
			first, ofRole = token{}, false
		case first.kind == end:
			first = t
		case t.is("role"), t.is("user"), t.is("group"):
			ofRole = ofRole || last.is("create") || last.is("alter")
		case t.kind == literal:
			// Only a quote, or a tag that begins with $, stands after a string's text.
			stop := len(text) - len(l.src) - 1
			if text[stop] == '$' {
				stop = strings.LastIndexByte(text[:stop], '$')
			} else if text[stop] != '\'' {
				continue
			}
			start := stop - len(t.text)
			if ofRole && last.is("password") {
				spans = append(spans, []int{start, stop})
			} else if outermost && text[stop] == '$' && first.is("do") && plpgsql(last, l) {
				for _, span := range passwords(t.text, false) {
					spans = append(spans, []int{start + span[0], start + span[1]})
				}
			}
		}
	}
	return spans
}

// plpgsql reports whether a DO block's code, between the token before and the
// rest, is in the language whose strings are SQL's.
func plpgsql(before token, rest lexer) bool {
	if before.is("do") && rest.next().is("language") {
		before = rest.next()
	}
	return before.is("do") || before.text == "plpgsql"
}
