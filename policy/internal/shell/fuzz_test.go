package shell

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

func addSeeds(f *testing.F) {
	for _, c := range followed {
		f.Add(c[0])
	}
	for _, line := range doubted {
		f.Add(line)
	}
}

// FuzzRead holds the reader to what must be so of any text.
func FuzzRead(f *testing.F) {
	addSeeds(f)
	f.Add("x; y; nice -5 b; $z")
	patterns := []*Pattern{pattern(f, "a"), pattern(f, "rm -rf /x"), pattern(f, "git push --force"), pattern(f, "nice -5 b")}
	f.Fuzz(func(t *testing.T, line string) {
		s := Read(line)
		standard(line, s)
		Tripwire(line, s)
		for _, c := range s.Commands {
			for _, p := range patterns {
				if m := c.Might(p); m != Yes && c.outer == nil && c.Is(p) {
					t.Fatalf("%s is surely %q, but Might says %d", show(c), p.words, m)
				}
			}
		}
		fares := func(c *Command) (all string) {
			for _, p := range patterns {
				all += fmt.Sprint(c.Might(p), c.Is(p))
			}
			return all
		}
		seen := map[string]bool{}
		for c := range s.Candidates(patterns) {
			seen[fares(c)] = true
		}
		for _, c := range s.Commands {
			if !seen[fares(&c)] {
				t.Fatalf("no candidate fares like %s", show(c))
			}
		}
		if standard(line, s) != "" && strict(line, s) == "" {
			t.Fatal("strict passes what standard stops")
		}
		// No text hides a command on the next line without raising doubt.
		if after := Read(line + "\ncanary"); after.Doubt == "" && !strings.HasSuffix(line, `\`) && !strings.Contains(line, "canary") &&
			!strings.HasSuffix(line, "\\\n") && might(t, after, "canary") != Yes {
			t.Fatalf("the next line is lost: %s", showAll(after))
		}
		if strings.Contains(line, unknown) {
			return
		}
		// Quoted, it is one argument. Given to a shell, it runs all that it did.
		if echo := Read("echo " + quote(line)); echo.Doubt != "" || len(echo.Commands) != 1 || echo.Commands[0].words[1].text != line {
			t.Fatalf("quoted text is read as %s (doubt %q)", showAll(echo), echo.Doubt)
		}
		nested := Read("sh -c -- " + quote(line))
		if nested.Doubt == "" && len(nested.Commands) < manyCommands && (s.Doubt != "" || showAll(Script{Commands: nested.Commands[1:]}) != showAll(s)) {
			t.Fatalf("alone: %s (doubt %q)\nin sh -c: %s", showAll(s), s.Doubt, showAll(nested))
		}
	})
}

// FuzzSplit checks that accepted words survive quoting.
func FuzzSplit(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string) {
		argv, err := Split(text)
		if err != nil {
			return
		}
		var line string
		for _, arg := range argv {
			line += quote(arg) + " "
		}
		if again, err := Split(line); err != nil || !slices.Equal(again, argv) {
			t.Fatalf("%q became %q, %v", argv, again, err)
		}
	})
}
