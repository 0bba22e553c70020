package yaml

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

func isFlowMark(c byte) bool { return strings.IndexByte(",[]{}", c) >= 0 }

// checkPlainStart refuses what cannot begin an unquoted scalar.
func (p *parser) checkPlainStart(inFlow bool) {
	r, _ := utf8.DecodeRuneInString(p.src[p.pos:])
	switch r {
	case '*':
		p.fail("an unquoted * begins a YAML alias, which is not supported\nput a glob that starts with * in quotes, like \"*.password\"")
	case '&':
		p.fail("anchors (&) are not supported\nwrite the settings out, or put the text in quotes")
	case '!':
		p.fail("tags (!) are not supported\nremove the tag, or put the text in quotes")
	case '“', '”', '‘', '’', '„', '«':
		p.fail("smart quote %c\nuse straight quotes: \" or '", r)
	case '-', '?', ':':
		if next := p.peek(1); !isBlank(next) && !(inFlow && isFlowMark(next)) {
			return
		}
		fallthrough
	case ',', '[', ']', '{', '}', '#', '|', '>', '%', '@', '`':
		p.fail("unexpected %q\nput text that starts with it in quotes; a list item goes on its own line", string(r))
	}
}

// plainLine reads as much of an unquoted scalar as stands on this line.
func (p *parser) plainLine(inFlow bool) string {
	start, last := p.pos, p.cursor
	for {
		p.skipSpaces()
		c := p.peek(0)
		if isBreak(c) || p.at(':') || c == '#' && (p.pos == start || isSpace(p.src[p.pos-1])) ||
			inFlow && (isFlowMark(c) || c == ':' && isFlowMark(p.peek(1))) {
			break
		}
		r, size := utf8.DecodeRuneInString(p.src[p.pos:])
		if r >= utf8.RuneSelf && (unicode.IsSpace(r) || r == 0x200b || r == 0x2060 || r == 0xad) {
			p.fail("non-breaking space or invisible character %U\nuse a plain space, or put the text in quotes", r)
		}
		p.advance(size)
		last = p.cursor
	}
	p.cursor = last
	return p.src[start:p.pos]
}

// fold moves over line breaks inside a scalar and returns what they stand for:
// a space for one, and a newline for each further one. It reports false if the
// next line is not indented enough to go on with the scalar.
func (p *parser) fold(parent int) (string, bool) {
	breaks, indent := 0, 0
	for p.peek(0) == '\n' {
		breaks++
		for p.advance(1); p.peek(0) == ' '; {
			p.advance(1)
		}
		indent = p.column
		p.skipSpaces()
	}
	ok := p.indent() >= 0 && indent > parent
	if breaks == 1 {
		return " ", ok
	}
	return strings.Repeat("\n", max(breaks-1, 0)), ok
}

func (p *parser) plain(parent int, inFlow bool) *Node {
	p.checkPlainStart(inFlow)
	n := p.node(String)
	var text strings.Builder
	first := p.plainLine(inFlow)
	text.WriteString(first)
	for {
		last := p.cursor
		if p.skipSpaces(); p.peek(0) == '\n' {
			if gap, ok := p.fold(parent); ok {
				if more := p.plainLine(inFlow); more != "" {
					text.WriteString(gap + more)
					n.Joined = true
					continue
				}
			}
		}
		p.cursor = last
		break
	}
	if n.Joined && p.at(':') && strings.Contains(first, ":") {
		failAt(n, "expected \"key: value\"\nput a colon and a space after the key")
	}
	n.Text = text.String()
	n.Kind = resolve(n)
	return n
}

var (
	decimal = lazyRegexp(`^[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?$`)
	// Each of these is a number to some YAML readers, and text or another number to others.
	disputed = lazyRegexp(`^[-+]?(0[xX][0-9a-fA-F_]+|0[oObB][0-7_]+|\.(inf|Inf|INF|nan|NaN|NAN)|([0-9][0-9_]*(\.[0-9_]*)?|\.[0-9_]+)([eE][-+]?[0-9_]+)?)$`)
)

// lazyRegexp keeps compiling out of the start of every hook process.
func lazyRegexp(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

// resolve gives an unquoted scalar its type, by YAML 1.2's core schema.
func resolve(n *Node) Kind {
	switch n.Text {
	case "~", "null", "Null", "NULL":
		return Null
	case "true", "True", "TRUE", "false", "False", "FALSE":
		return Bool
	}
	switch {
	case strings.IndexByte("+-.0123456789", n.Text[0]) < 0:
	case decimal().MatchString(n.Text):
		return Number
	case disputed().MatchString(n.Text):
		failAt(n, "YAML readers disagree on this number\nwrite plain decimal digits with no leading zero, or put it in quotes to make it text")
	}
	return String
}

func (p *parser) quoted(parent int) *Node {
	n, quote := p.node(String), p.peek(0)
	var text strings.Builder
	fold := func() string {
		gap, ok := p.fold(parent)
		if !ok {
			failAt(n, "this quote is not closed\nend the text with a straight %c, not a smart quote, and indent any further lines of it", quote)
		}
		return gap
	}
	for p.advance(1); ; {
		start := p.pos
		if p.skipSpaces(); !isBreak(p.peek(0)) {
			text.WriteString(p.src[start:p.pos])
		}
		switch c := p.peek(0); {
		case isBreak(c):
			text.WriteString(fold())
		case c == '\'' && quote == c && p.peek(1) == c:
			text.WriteByte(c)
			p.advance(2)
		case c == quote:
			p.advance(1)
			n.Text = text.String()
			return n
		case c == '\\' && quote == '"' && isBreak(p.peek(1)):
			p.advance(1)
			if fold() != " " {
				p.fail("YAML readers disagree on a blank line after \\\nremove one of them")
			}
		case c == '\\' && quote == '"':
			text.WriteRune(p.escape())
		default:
			text.WriteByte(c)
			p.advance(1)
		}
	}
}

var escapes = map[byte]rune{
	'0': 0, 'a': '\a', 'b': '\b', 't': '\t', '\t': '\t', 'n': '\n', 'v': '\v', 'f': '\f', 'r': '\r', 'e': 0x1b,
	' ': ' ', '"': '"', '/': '/', '\\': '\\', 'N': 0x85, '_': 0xa0, 'L': 0x2028, 'P': 0x2029,
}

func (p *parser) escape() rune {
	if r, ok := escapes[p.peek(1)]; ok {
		p.advance(2)
		return r
	}
	size := 2 + map[byte]int{'x': 2, 'u': 4, 'U': 8}[p.peek(1)]
	code, err := strconv.ParseUint(p.src[p.pos+2:min(p.pos+size, len(p.src))], 16, 31)
	if err != nil || !utf8.ValidRune(rune(code)) {
		p.fail("unknown escape in double quotes\nput a regular expression or a Windows path in 'single quotes', where \\ is itself")
	}
	p.advance(size)
	return rune(code)
}

// blockScalar reads a | or > scalar and moves to the content after it.
func (p *parser) blockScalar(parent int) *Node {
	n, folded := p.node(String), p.peek(0) == '>'
	if parent < 0 {
		p.fail("expected \"key: value\"")
	}
	chomp, indent := p.blockHeader(), 0
	var text strings.Builder
	breaks, longestBlank, lastFolds := 0, 0, false // breaks since the last line of text
	for p.peek(0) != end {
		line, _, _ := strings.Cut(p.src[p.pos:], "\n")
		spaces := len(line) - len(strings.TrimLeft(line, " "))
		if spaces < len(line) && indent == 0 && spaces > parent {
			if indent = spaces; longestBlank > indent {
				p.fail("a blank line above holds more spaces than this line is indented by\nremove them")
			}
		}
		if spaces == len(line) && (indent == 0 || spaces <= indent) {
			longestBlank = max(longestBlank, spaces)
		} else if indent == 0 || spaces < indent {
			break
		} else {
			folds := folded && !isSpace(line[indent])
			if folds && lastFolds {
				if breaks--; breaks == 0 {
					text.WriteByte(' ')
				}
			}
			text.WriteString(strings.Repeat("\n", breaks) + line[indent:])
			breaks, lastFolds = 0, folds
		}
		p.advance(len(line) + 1)
		breaks++
	}
	if chomp == '-' || chomp != '+' && text.Len() == 0 {
		breaks = 0
	} else if chomp != '+' {
		breaks = min(breaks, 1)
	}
	n.Text = text.String() + strings.Repeat("\n", breaks)
	start := p.cursor
	p.skipSpaces()
	p.refuseTab(start)
	p.skipToContent()
	return n
}

// blockHeader reads the line that begins a block scalar, and returns the sign
// that says what becomes of final line breaks, or 0.
func (p *parser) blockHeader() (chomp byte) {
	if p.advance(1); p.peek(0) == '+' || p.peek(0) == '-' {
		chomp = p.peek(0)
		p.advance(1)
	}
	if !p.lineEnds() {
		p.fail("unexpected text after | or >, where only + or - may stand\nbegin the text on the next line, or put the whole value in quotes")
	}
	p.advance(1)
	return chomp
}
