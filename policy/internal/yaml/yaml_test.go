package yaml

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// flowText writes n in flow style, with text in quotes.
func flowText(n *Node) string {
	var items []string
	for i, item := range n.Items {
		if items = append(items, flowText(item)); n.Kind == Map {
			items[i] = flowText(n.Keys[i]) + ": " + items[i]
		}
	}
	switch n.Kind {
	case Null:
		return "~"
	case String:
		return strconv.Quote(n.Text)
	case List:
		return "[" + strings.Join(items, ", ") + "]"
	case Map:
		return "{" + strings.Join(items, ", ") + "}"
	}
	return n.Text
}

func TestAccepted(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       `~`,
		"--- # c\na: 1 # c\nb:\n  # c\n":         `{"a": 1, "b": ~}`,
		"a:\n- x\n- - y\n  - k: 1\n    l: 2\nb:": `{"a": ["x", ["y", {"k": 1, "l": 2}]], "b": ~}`,
		"-\n  a\n-\n- b":                         `["a", ~, "b"]`,
		"a: [yes, off, True, null, -1.5e3, 1h]":  `{"a": ["yes", "off", True, ~, -1.5e3, "1h"]}`,
		"a: x#y http://h:1/p, [z]":               `{"a": "x#y http://h:1/p, [z]"}`,
		"a b :\tone\n  two\n\n  three\n1: 2":     `{"a b": "one two\nthree", "1": 2}`,
		"a: {\n  b: [1, 2,], # c\n  'c':,\n}":    `{"a": {"b": [1, 2], "c": ~}}`,
		`{"a":"b","c":[{}]}`:                     `{"a": "b", "c": [{}]}`,
		`a: 'it''s \n'`:                          `{"a": "it's \\n"}`,
		`a: "\t\x41\u00e9\U0001F600\""`:          `{"a": "\tAé😀\""}`,
		"a: \"x \n  y\\\n  z\"":                  `{"a": "x yz"}`,
		"a: |\n  x\n   # y\n\nb: |-\n  z\n":      `{"a": "x\n # y\n", "b": "z"}`,
		"a: >+\n  x\n  y\n\n  z\n   i\n\n# c":    `{"a": "x y\nz\n i\n\n"}`,
		"- |\n  x\n- >\n- y":                     `["x\n", "", "y"]`,
		"?a: -x":                                 `{"?a": "-x"}`,
	} {
		if n, err := Parse([]byte(text)); err != nil || flowText(n) != want {
			t.Errorf("%q: got %v, want %s", text, err, want)
			if err == nil {
				t.Log(flowText(n))
			}
		}
	}
}

func TestRefused(t *testing.T) {
	for text, want := range map[string]string{
		"a: &x 1":                "1, column 4: anchors",
		"a: *x":                  "1, column 4: an unquoted *",
		"a: !!str 1":             "1, column 4: tags",
		"<<: {a: 1}":             "1, column 1: merge keys",
		"? a\n: b":               "1, column 1: unexpected",
		"[a]: b":                 "1, column 4: unexpected",
		"%YAML 1.2\n---\na: 1":   "1, column 1: unexpected",
		"a: 1\n---\nb: 2":        "2, column 1: a second document",
		"a: 1\n...\n":            "2, column 1: a second document",
		"é: é: x":                "1, column 5: unexpected \":\"",
		"a: x\n  b: y":           "2, column 4: unexpected \":\"",
		"a:\n    b: 1\n  c: 2":   "3, column 3: this line does not line up",
		"a: 1\n- b":              "2, column 1: a list item among keys",
		"a: - b":                 "1, column 4: unexpected",
		"-\ta":                   "1, column 2: a tab",
		"a: |\n  x\n\ty":         "3, column 1: a tab",
		"a: 'x' y":               "1, column 8: unexpected text",
		"a: 'x\nb: 'y'":          "1, column 4: this quote is not closed",
		"a: \"x\\":               "1, column 4: this quote is not closed",
		"a: [x\nb: y":            "1, column 4: this bracket is not closed",
		"a: [x: y]":              "1, column 6: expected \",\"",
		"a: {x:1}":               "1, column 5: expected \"key: value\"",
		"a: {x: 1, x: 1}":        "1, column 11: repeated key",
		`a: "\ud800"`:            "1, column 5: unknown escape",
		"a: 0644":                "1, column 4: YAML readers disagree",
		"a: .inf":                "1, column 4: YAML readers disagree",
		"a: |2\n  x":             "1, column 5: unexpected text after |",
		"a: | x":                 "1, column 6: unexpected text after |",
		"# \u2028a: 1":           "1, column 3: control or invisible",
		"a: 'x\u202e'":           "1, column 6: control or invisible",
		"a\u200b: 1":             "1, column 2: non-breaking space or invisible",
		strings.Repeat("[", 1e5): "1, column 65: nested",
	} {
		if n, err := Parse([]byte(text)); n != nil || !strings.HasPrefix(fmt.Sprint(err), "line "+want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

// FuzzSubset checks that a refusal names a line of the text, and that what is
// accepted reads the same with other line ends and when written in flow style.
func FuzzSubset(f *testing.F) {
	if seeds, _ := os.ReadDir("testdata/fuzz/FuzzSubset"); len(seeds) == 0 {
		f.Fatal("the seed corpus is empty")
	}
	position := regexp.MustCompile(`^line (\d+), column [1-9]\d*: `)
	f.Fuzz(func(t *testing.T, text string) {
		n, err := Parse([]byte(text))
		if err != nil {
			m := position.FindStringSubmatch(err.Error())
			if m == nil || n != nil {
				t.Fatalf("got %v and %v", n, err)
			}
			if line, _ := strconv.Atoi(m[1]); line > 2+strings.Count(text, "\n") {
				t.Fatalf("there is no such line: %v", err)
			}
			return
		}
		want := flowText(n)
		for _, same := range []string{want, strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n").Replace(text)} {
			again, err := Parse([]byte(same))
			if err != nil && strings.Contains(err.Error(), "key is longer") {
				continue // quoting made it so
			}
			if err != nil || flowText(again) != want {
				t.Fatalf("%q is not read as %s: %v", same, want, err)
			}
		}
	})
}
