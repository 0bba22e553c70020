// Package shell holds the gate's shell reader to another parser and to real
// shells: whatever they find or run, the gate finds too or calls undecided.
package shell

import (
	"flag"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/daemonsudo/daemonsudo/policy"
	"mvdan.cc/sh/v3/syntax"
)

var (
	seed  = flag.Int("seed", 1, "seed of the generated lines")
	scale = flag.Int("scale", 1, "multiplies the number of lines")
)

// A judge asks the gate about one program at a time.
type judge map[string]*policy.Policy

// decide returns the verdict on line under a policy that denies only program.
func (j judge) decide(t *testing.T, line, program string) policy.Verdict {
	if j[program] == nil {
		p, err := policy.Parse(fmt.Appendf(nil, "defaults: auto\nrules:\n  run:\n    - when: { line: { runs: %q } }\n      then: deny\n", program))
		if err != nil {
			t.Fatal(err)
		}
		j[program] = p
	}
	return j[program].Decide(policy.Call{Door: "proxy", Tool: "run", Args: map[string]any{"line": line}})
}

// check fails unless the gate finds each of programs in line, or calls the
// line undecided. It reports whether the line was decided.
func (j judge) check(t *testing.T, who, line string, programs []string) bool {
	if j.decide(t, line, "absent").Undecided != "" {
		return false
	}
	for _, program := range programs {
		// The program must be denied. With its arguments, which may be made at
		// run time, it must at least not pass.
		name, _, _ := strings.Cut(program, " ")
		if j.decide(t, line, name).Action != policy.Deny || j.decide(t, line, program).Action == policy.Auto {
			t.Errorf("%s has %s, and the gate does not, in %q", who, program, line)
		}
	}
	return true
}

var plainName = regexp.MustCompile(`^[a-z][a-z0-9]*$`)

// parsed returns the plainly named programs that mvdan.cc/sh finds in line.
func parsed(line string, dialect syntax.LangVariant) (programs []string, ok bool) {
	file, err := syntax.NewParser(syntax.Variant(dialect)).Parse(strings.NewReader(line), "")
	if err != nil {
		return nil, false
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			name := line[call.Args[0].Pos().Offset():call.Args[0].End().Offset()]
			if name = strings.TrimPrefix(strings.Replace(name, `"p"`, "p", 1), `\`); plainName.MatchString(name) {
				programs = append(programs, name)
			}
		}
		return true
	})
	return programs, true
}

func TestFindsWhatAnotherParserFinds(t *testing.T) {
	j, lines, valid, decided := judge{}, 3000**scale, 0, 0
	for i := range lines {
		line := newGenerator(*seed, i).line()
		programs, ok := parsed(line, syntax.LangBash)
		if !ok {
			continue
		}
		if valid++; j.check(t, "mvdan.cc/sh", line, programs) {
			decided++
		}
		if j.decide(t, line, "t").Action == policy.Deny {
			t.Errorf("mere text is taken for a command in %q", line)
		}
	}
	// Calling all lines undecided would pass the checks above.
	if t.Logf("%d lines, %d valid, %d decided", lines, valid, decided); decided < lines*8/10 {
		t.Error("too few lines were decided")
	}
}

func TestFindsWhatAnotherParserFindsInDamagedLines(t *testing.T) {
	j, lines, decided := judge{}, 10000**scale, 0
	for i := range lines {
		g := newGenerator(*seed, i)
		// mvdan.cc/sh takes a carriage return for a space, and shells do not.
		line := strings.ReplaceAll(g.damage(g.line()), "\r", "")
		if programs, ok := parsed(line, syntax.LangBash); ok && j.check(t, "mvdan.cc/sh", line, programs) {
			decided++
		}
	}
	if t.Logf("%d lines, %d valid and decided", lines, decided); decided < lines/10 {
		t.Error("too few lines were decided")
	}
}
