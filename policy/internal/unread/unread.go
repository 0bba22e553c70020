// Package unread stands where the shell and SQL readers will. It follows
// nothing, so every "runs" and "sql" condition is undecided.
package unread

type (
	Pattern struct{}
	Command struct{}
	Script  struct {
		Commands []Command
		Doubt    string
	}
	Class int
)

const (
	Read Class = iota
	Write
	Destroy
)

const (
	Yes = iota
	Unknown
)

func ReadLine(string) Script                { return Script{Doubt: "no reader"} }
func Classify(string) ([]Class, string)     { return nil, "no reader" }
func ParsePattern(string) (Pattern, error)  { return Pattern{}, nil }
func (Command) Is(Pattern) bool             { return false }
func (Command) Might(Pattern) int           { return Unknown }
func Tripwire(string, Script) string        { return "" }
func SudoGuard(string, Script, bool) string { return "" }
