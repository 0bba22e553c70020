package approve

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxMarks is how many combining marks may follow one character. A taller
// stack would draw over the lines around it.
const maxMarks = 3

// Visible returns s as one line in which every character can be seen and none
// acts on a terminal or on the direction of the text. A tab becomes ⇥, a space
// at the end ␣, a line end ⟨LF⟩ or ⟨CR⟩, a byte that is not UTF-8 ⟨0xFF⟩, and
// any other control, invisible or bidirectional character ⟨U+202E⟩. Where s
// itself holds ⇥, ␣ or ⟨ they are escaped too, so different strings never
// give the same result. Apply it once.
func Visible(s string) string {
	body := strings.TrimRight(s, " ")
	var b strings.Builder
	b.Grow(len(s))
	marks := maxMarks // a mark at the start would join the text before s
	for i, r := range body {
		if !unicode.IsMark(r) {
			marks = 0
		} else {
			marks++
		}
		switch {
		case r == '\t':
			b.WriteRune('⇥')
		case r == '\n':
			b.WriteString("⟨LF⟩")
		case r == '\r':
			b.WriteString("⟨CR⟩")
		case r == utf8.RuneError && !strings.HasPrefix(body[i:], "\uFFFD"):
			fmt.Fprintf(&b, "⟨0x%02X⟩", body[i])
		case marks > maxMarks || !showsAsItself(r):
			fmt.Fprintf(&b, "⟨U+%04X⟩", r)
		default:
			b.WriteRune(r)
		}
	}
	b.WriteString(strings.Repeat("␣", len(s)-len(body)))
	return b.String()
}

func showsAsItself(r rune) bool {
	switch r {
	case '⇥', '␣', '⟨': // our own notation
		return false
	case '\u2800', '\uFFFC', '\U0001D159': // symbols that are drawn blank
		return false
	}
	if r < utf8.RuneSelf {
		return unicode.IsPrint(r)
	}
	return unicode.IsPrint(r) && !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// shorten returns s as visible text, cut to about n characters.
func shorten(s string, n int) string {
	for i := range s {
		if n--; n < 0 {
			return Visible(s[:i]) + "…"
		}
	}
	return Visible(s)
}
