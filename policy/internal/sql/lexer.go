package sql

import "strings"

type kind uint8

const (
	end     kind = iota
	keyword      // or a name with no quotes; in lower case
	quotedName
	literal // a string or a number
	symbol
)

type token struct {
	kind kind
	text string
}

// is reports whether t is the keyword or symbol s.
func (t token) is(s string) bool { return t.text == s && (t.kind == keyword || t.kind == symbol) }

type lexer struct {
	src   string // what is left
	doubt string
}

const otherDialect = "it holds syntax of another SQL dialect or of a client program"

func (l *lexer) doubts(why string) {
	if l.doubt == "" {
		l.doubt = why
	}
}

// take removes n bytes and returns them.
func (l *lexer) take(n int) string {
	text := l.src[:n]
	l.src = l.src[n:]
	return text
}

func (l *lexer) peek(i int) byte {
	if i < len(l.src) {
		return l.src[i]
	}
	return 0
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c >= 0x80 }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }

// next returns the next token, passing spaces and comments.
func (l *lexer) next() token {
	for l.src != "" {
		switch c, d := l.src[0], l.peek(1); {
		case c == ' ' || '\t' <= c && c <= '\r':
			l.take(1)
		case c == '-' && d == '-':
			n := strings.IndexAny(l.src, "\r\n")
			if n < 0 {
				n = len(l.src)
			}
			l.take(n)
		case c == '/' && d == '*':
			l.comment()
		case c|0x20 == 'e' && d == '\'':
			l.take(1)
			return token{literal, l.quoted(true)}
		case c|0x20 == 'u' && d == '&' && l.peek(2) == '"':
			l.doubts("a name is spelt with Unicode escapes")
			l.take(2)
		case isLetter(c):
			return token{keyword, l.name()}
		case isDigit(c) || c == '.' && isDigit(d):
			return token{literal, l.number()}
		case c == '\'':
			return token{literal, l.quoted(false)}
		case c == '"':
			return token{quotedName, l.quoted(false)}
		case c == '$':
			return l.dollar()
		case c == ':' && d == ':':
			return token{symbol, l.take(2)}
		default:
			if c == '`' || c == '\\' {
				l.doubts(otherDialect)
			}
			return token{symbol, l.take(1)}
		}
	}
	return token{}
}

// name reads a word. Like the server, it folds only ASCII letters.
func (l *lexer) name() string {
	n, upper := 0, false
	for c := l.peek(0); isLetter(c) || isDigit(c) || c == '$'; c = l.peek(n) {
		upper = upper || 'A' <= c && c <= 'Z'
		n++
	}
	if !upper {
		return l.take(n)
	}
	folded := []byte(l.take(n))
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] = c | 0x20
		}
	}
	return string(folded)
}

// number reads just a number: servers before PostgreSQL 15 take "1into" as two words.
func (l *lexer) number() string {
	digits := func(n int) int {
		for isDigit(l.peek(n)) {
			n++
		}
		return n
	}
	n := digits(0)
	if l.peek(n) == '.' {
		n = digits(n + 1)
	}
	if l.peek(n)|0x20 == 'e' {
		if c := l.peek(n + 1); isDigit(c) || (c == '+' || c == '-') && isDigit(l.peek(n+2)) {
			n = digits(n + 2)
		}
	}
	return l.take(n)
}

// comment passes /* … */, which nests.
func (l *lexer) comment() {
	if strings.HasPrefix(l.src, "/*!") || strings.HasPrefix(l.src, "/*M!") {
		l.doubts(otherDialect) // MySQL runs what it holds
	}
	depth := 0
	for i := 0; i+1 < len(l.src); i++ {
		switch l.src[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				l.take(i + 1)
				return
			}
		}
	}
	l.doubts("a comment is not closed")
	l.src = ""
}

// quoted reads '…' or "…" and returns what is between the quotes. With
// escapes, as in E'…', a backslash takes the next byte.
func (l *lexer) quoted(escapes bool) string {
	quote := l.src[0]
	for i := 1; i < len(l.src); i++ {
		switch c := l.src[i]; {
		case c == '\\' && (escapes || l.peek(i+1) == '\\'), c == quote && l.peek(i+1) == quote:
			i++
		case c == '\\' && l.peek(i+1) == quote:
			l.doubts("a backslash stands before a quote, so the string's end depends on the server's settings")
		case c == quote:
			return l.take(i + 1)[1:i]
		}
	}
	l.doubts("a quote is not closed")
	return l.take(len(l.src))
}

// dollar reads $tag$…$tag$, or the sign of a parameter such as $1.
func (l *lexer) dollar() token {
	n := 1
	for isLetter(l.peek(n)) || n > 1 && isDigit(l.peek(n)) {
		n++
	}
	if l.peek(n) != '$' {
		return token{symbol, l.take(1)}
	}
	tag := l.take(n + 1)
	text, rest, closed := strings.Cut(l.src, tag)
	if l.src = rest; !closed {
		l.doubts("a dollar quote is not closed")
	}
	return token{literal, text}
}
