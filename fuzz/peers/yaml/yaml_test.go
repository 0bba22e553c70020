// Package yaml checks that whatever our YAML parser accepts, the YAML 1.2
// library that daemonsudo 0.2 used reads the same.
package yaml

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/daemonsudo/daemonsudo/fuzz/internal/rig"
	"github.com/daemonsudo/daemonsudo/presets"
)

var (
	seed  = flag.Uint64("seed", 1, "seed of the generated texts")
	count = flag.Int("texts", 20000, "how many texts to generate")
)

// A node is part of a tree as our parser's testdata/dump and read.mjs print it.
type node struct {
	Kind        int
	Text        string
	Keys, Items []*node
}

func (n *node) String() string {
	kind := []string{"error", "null", "bool", "number", "text", "list", "map"}[n.Kind+1]
	var parts []string
	for i, item := range n.Items {
		if kind == "map" {
			parts = append(parts, fmt.Sprintf("%q", n.Keys[i].Text))
		}
		parts = append(parts, item.String())
	}
	return fmt.Sprintf("%s %q %s", kind, n.Text, parts)
}

var (
	scalars = []string{"a", "b", "c d", "read_*", "a?", "-x", "1", "-2.5", "1e3", "0", "10m", "true", "no", "null", "~", "é☃", "/p/q", "http://h:1/", "a#b",
		`""`, `'it''s'`, `"q\n\t\"\u00e9"`, `"a: #b"`, `' s '`}
	pieces = append([]string{" ", " ", "  ", "\n", "\n", "\n ", "\n  ", "\n    ", "\r\n", "\t", ":", ": ", ": ", ":\n", "-", "- ", "- ", "? ", ",", ", ", "[", "]", "{", "}",
		"#", " # c", "'", `"`, `\`, "|", ">", "|\n", ">\n", "|+\n", ">-\n", "|2\n", "---", "---\n", "...", "&", "*", "!", "%", "@", "_", ".", "+"}, scalars...)
)

type generator struct{ *rand.Rand }

func (g generator) pick(from ...string) string { return from[g.IntN(len(from))] }

func (g generator) flow(indent string, depth int) string {
	if depth == 0 || g.IntN(2) == 0 {
		return g.pick(scalars...)
	}
	brackets, text := g.pick("[]", "{}"), ""
	for i := range g.IntN(4) {
		if i > 0 {
			text += g.pick(",", ", ", " ,", ",\n"+indent, ", # c\n"+indent)
		}
		if brackets == "{}" {
			text += g.pick(scalars...) + ": "
		}
		text += g.flow(indent, depth-1)
	}
	return brackets[:1] + text + g.pick("", " ", "\n"+indent) + brackets[1:]
}

// value returns what follows a "key:" or "-" that is indented by indent.
func (g generator) value(indent string, depth int) string {
	inner := indent + g.pick(" ", "  ", "    ")
	lines := func() (text string) {
		for range g.IntN(4) {
			text += g.pick("", "", "\n", " \n", inner+" \n") + inner + g.pick("", "", "", " ", "\t") + g.pick("x", "y z", "# w", "v ", "- u") + "\n"
		}
		return text
	}
	switch n := g.IntN(8); {
	case n < 3 && depth > 0:
		return g.pick("\n", " # c\n", "\n\n") + g.block(g.pick(inner, inner, indent), depth-1)
	case n == 3:
		return " " + g.pick("|", ">") + g.pick("", "", "-", "+") + "\n" + lines() + g.pick("", "\n")
	case n == 4:
		quote := g.pick("", "'", `"`)
		return " " + quote + "t" + g.pick("\n", " \n", "\\\n") + lines() + inner + "s" + quote + "\n"
	}
	return " " + g.flow(inner, 2) + g.pick("\n", " \n", " # c\n")
}

func (g generator) block(indent string, depth int) (text string) {
	list := g.IntN(3) == 0
	for range 1 + g.IntN(3) {
		switch {
		case !list:
			text += indent + g.pick(scalars...) + ":" + g.value(indent, depth)
		case depth > 0 && g.IntN(2) == 0:
			text += indent + "- " + g.block(indent+"  ", depth-1)[len(indent)+2:]
		default:
			text += indent + "-" + g.value(indent, depth)
		}
	}
	return text
}

// text returns a tidy document with a few slips, or mere pieces of one.
func (g generator) text() string {
	text, slips := g.block("", 2), g.IntN(4)
	if g.IntN(3) == 0 {
		text, slips = g.pick("", "a: ", "a:\n", "a: [", "- "), 1+g.IntN(8)
	}
	for range slips {
		runes := []rune(text)
		at := g.IntN(len(runes) + 1)
		text = string(runes[:at]) + g.pick(pieces...) + string(runes[min(at+g.IntN(2), len(runes)):])
	}
	// To us a line of only white space is blank. The library may refuse it if
	// it holds a tab, and reads it differently if it is the last, with no end.
	return blankWithTab.ReplaceAllString(strings.TrimRight(text, " \t"), "")
}

var blankWithTab = regexp.MustCompile(`(?m)^ *\t[ \t]*\r?$`)

func trees(t *testing.T, texts []string, dir string, argv ...string) (all []*node) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, strings.NewReader(rig.JSON(texts)), os.Stderr
	output, err := cmd.Output()
	rig.Check(t, err)
	rig.Check(t, json.Unmarshal(output, &all))
	return all
}

func TestALibraryReadsTheSame(t *testing.T) {
	rig.NeedModule(t, "yaml/package.json")
	var texts []string
	for _, name := range presets.Names() {
		text, _ := presets.Policy(name)
		texts = append(texts, string(text))
	}
	g := generator{rand.New(rand.NewPCG(*seed, 0))}
	for range *count {
		texts = append(texts, g.text())
	}

	var accepted []string
	var ours []*node
	for i, tree := range trees(t, texts, rig.Root(), "go", "run", "./policy/internal/yaml/testdata/dump") {
		if tree != nil {
			accepted, ours = append(accepted, texts[i]), append(ours, tree)
		}
	}
	different := 0
	for i, theirs := range trees(t, accepted, "", rig.NeedProgram(t, "node"), "read.mjs") {
		if ours[i].String() != theirs.String() {
			if different++; different <= 20 {
				t.Errorf("%q\n  ours %s\ntheirs %s", accepted[i], ours[i], theirs)
			}
		}
	}
	t.Logf("we accept %d of %d texts, and the library reads %d of those differently", len(accepted), len(texts), different)
	if len(accepted) < len(texts)/5 {
		t.Error("too few texts were compared")
	}
}
