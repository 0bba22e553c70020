// Package shell finds the commands that a shell line can run, without running
// anything. It reads POSIX sh and common bash.
//
// Reading has two steps. The parser (grammar.go, word.go, redirect.go) lists
// every simple command wherever it stands: in a list, pipeline, loop, function,
// substitution or expanded here-document. Then each command that runs another
// is followed (follow.go, wrappers.go): "timeout 5 sh -c 'ls'" is three
// commands, and a policy judges each of them. What changes later commands
// without being one, such as "PATH=." or the redirection of a whole loop, is
// listed as a Command with no words, which no pattern matches.
//
// Nothing is evaluated, and every branch counts as taken. Where the text does
// not settle what runs, Script.Doubt says why, and the reader goes on so that
// a rule can still deny what it does find.
//
// Time and memory are linear in the line: nesting is bounded, and all text
// that is read a second time is charged to one budget.
package shell

import "strings"

const (
	maxNesting = 64  // groups, quotes and substitutions inside each other
	maxWrapped = 16  // commands that run each other
	maxOptions = 256 // of one wrapper
)

// A Script is what Read found in a line.
type Script struct {
	Commands []Command
	// Doubt says why Commands may be incomplete, or is empty. It never holds
	// text of the line, which may be secret.
	Doubt string
}

// A Command is one program with its arguments.
type Command struct {
	words []word
	stdin *input // nil: the line does not say
	// outer is the wrapper whose last words these are, if any.
	outer *Command
	depth uint8 // how many commands lead to this one
	// changed is set where a redirection, an assignment or the like can make
	// the command do something other than its words say.
	changed bool
}

// An input is a command's standard input: a text, or another command's output.
type input struct {
	text word
	pipe bool
	from int // for a pipe, an index in Script.Commands
}

// A reader holds what all parsers of one line share.
type reader struct {
	Script
	nesting int
	budget  int    // bytes that may still be read a second time
	open    []word // words of the commands being parsed, innermost last
	store   []word // room for the words of finished commands
	text    []byte // text of the words being parsed, innermost last

	// bash runs the substitution in 'a[$(cmd)]', though it is quoted, when it
	// takes that text as arithmetic or as a variable's name.
	holdsSubscript, evaluates bool
}

// Read returns every command that line can run.
func Read(line string) Script {
	r := reader{budget: 2*len(line) + 64<<10}
	if strings.Contains(line, unknown) {
		r.doubt("it holds a NUL byte")
		line = strings.ReplaceAll(line, unknown, "") // as shells do
	}
	p := parser{reader: &r, src: line}
	p.list("")
	for i := 0; i < len(r.Commands); i++ {
		r.follow(i)
	}
	if r.holdsSubscript && r.evaluates {
		r.doubt("bash may run a substitution that is quoted in an array subscript")
	}
	return r.Script
}

// doubt records the first reason why the line cannot be followed.
func (r *reader) doubt(why string) {
	if r.Doubt == "" {
		r.Doubt = why
	}
}

// spend charges n bytes of rereading, and reports whether the budget had them.
func (r *reader) spend(n int) bool {
	if r.budget -= n; r.budget < 0 {
		r.doubt("it is nested too deeply")
	}
	return r.budget >= 0
}

// add lists a command and returns its index.
func (r *reader) add(c Command) int {
	if n := len(r.Commands); n == cap(r.Commands) {
		// Doubling copies a long line's commands far less often than append.
		r.Commands = append(make([]Command, 0, 2*n+4), r.Commands...)
	}
	r.Commands = append(r.Commands, c)
	return len(r.Commands) - 1
}

// effect lists something that is no command but must keep the line from auto.
func (r *reader) effect() {
	if n := len(r.Commands); n == 0 || len(r.Commands[n-1].words) > 0 {
		r.add(Command{})
	}
}

// push adds a word to the command being parsed.
func (r *reader) push(w word) {
	if n := len(r.open); n == cap(r.open) {
		r.open = append(make([]word, 0, 2*n+8), r.open...)
	}
	r.open = append(r.open, w)
}

// take removes the open words from start on, and returns them.
func (r *reader) take(start int) []word {
	n := len(r.open) - start
	if n > len(r.store) {
		r.store = make([]word, max(n, min(2*len(r.Commands)+8, 4096)))
	}
	words := r.store[:n:n]
	copy(words, r.open[start:])
	r.store, r.open = r.store[n:], r.open[:start]
	return words
}

// name returns the program without its directory and in lower case, as macOS
// finds it. It is empty if there is none, or if it is known only at run time.
func (c Command) name() string {
	if len(c.words) == 0 {
		return ""
	}
	w := c.words[0]
	base := w.text[strings.LastIndexByte(w.text, '/')+1:]
	if !w.known() && (w.is(splits) || strings.ContainsAny(base, unknown+"*?]}")) {
		return ""
	}
	return strings.ToLower(base)
}
