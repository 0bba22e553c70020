package shell

import (
	"fmt"
	"maps"
	"runtime"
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
	patterns := []Pattern{pattern(f, "a"), pattern(f, "rm -rf /x"), pattern(f, "git push --force")}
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
		if nested.Doubt == "" && (s.Doubt != "" || showAll(Script{Commands: nested.Commands[1:]}) != showAll(s)) {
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

// shapes are long lines: a start, a part that repeats, and an end.
var shapes = map[string][3]string{
	"script":        {"", "cd \"$dir\" && git log --oneline -n 5 | grep -v 'wip' >/dev/null\n", ""},
	"heredoc":       {"cat >f <<'E'\n", "a line of a file that is being written\n", "E"},
	"commands":      {"", "a;", ""},
	"words":         {"rm", " a", ""},
	"quotes":        {"a ", `'b'"c"\d`, ""},
	"pipes":         {"echo a", "|cat", "|sh"},
	"substitutions": {"a", " $(b)", ""},
	"wrappers":      {"", "env ", "a"},
	"options":       {"sudo", " -k", ""},
	"evals":         {"", "eval ", "a"},
	"shells":        {"", "sh -c 'sh -c a';", ""},
	"fedShells":     {"", "sh <<E\n", "E"},
	"finds":         {"", "find -exec ", ""},
	"xargs":         {"", "xargs ", ""},
	"open":          {"", "$(", ""},
	"arithmetic":    {"", "((", ""},
	"heredocs":      {"", "cat <<E\n$(", ""},
	"assignments":   {"", "a[", "=1"},
	"sharedInput":   {"find <<<a", ` -exec sh \;`, ""},
}

func shape(name string, size int) string {
	s := shapes[name]
	return s[0] + strings.Repeat(s[1], size/len(s[1])) + s[2]
}

// judge does all that a verdict does with a line.
func judge(line string, p Pattern) {
	s := Read(line)
	for _, c := range s.Commands {
		c.Might(p)
	}
	standard(line, s)
	Tripwire(line, s)
}

func TestMemoryIsLinear(t *testing.T) {
	const size = 256 << 10
	for name := range shapes {
		line := shape(name, size)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		Read(line)
		runtime.ReadMemStats(&after)
		if perByte := (after.TotalAlloc - before.TotalAlloc) / size; perByte > 150 {
			t.Errorf("%s: %d bytes allocated for each byte of the line", name, perByte)
		}
	}
}

// BenchmarkRead shows linear growth as equal MB/s at both sizes.
func BenchmarkRead(b *testing.B) {
	p := pattern(b, "rm -rf")
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		for _, size := range []int{1 << 20 / 10, 1 << 20} {
			line := shape(name, size)
			b.Run(fmt.Sprintf("%s/%dKiB", name, size>>10), func(b *testing.B) {
				b.SetBytes(int64(len(line)))
				for b.Loop() {
					judge(line, p)
				}
			})
		}
	}
}
