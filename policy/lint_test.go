package policy

import (
	"strings"
	"testing"
)

func TestLint(t *testing.T) {
	cases := func(whenThen ...string) string {
		text := "rules:\n  t:\n"
		for i := 0; i < len(whenThen); i += 2 {
			if text += "  - then: " + whenThen[i+1] + "\n"; whenThen[i] != "" {
				text += "    when: {" + whenThen[i] + "}\n"
			}
		}
		return text
	}
	for _, c := range []struct{ text, want string }{
		{"rules: {read_*: auto, drop_*: deny, '*': deny}", ""},
		{"rules: {db_*: auto, db_drop*: deny}", ""},
		{"rules:\n  database_*: auto\n  '*_drop': deny", `line 2, column 3: "database_*: auto" shadows "*_drop: deny" on line 3: it is tried first for a tool such as "database_drop"`},
		{"rules: {drop_*: deny, drop_tmp: auto}", `"drop_tmp: auto" shadows "drop_*: deny"`},
		{"rules: {read: auto, '*': [{when: {p: {glob: '*.env'}}, then: deny}]}", `"read: auto" shadows "* (case 1): deny"`},
		{"rules: {'a*': auto, 'a?': approve}", `"a?: approve" cannot be reached: "a*: auto"`},
		{"rules: {'a?': auto, 'a*': approve}", ""},
		{cases("", "approve", "a: {gt: 1}", "auto"), `line 4, column 5: "t (case 2): auto" cannot be reached: "t (case 1): approve" on line 3 comes first`},
		{cases("", "auto", "a: {gt: 1}", "deny"), "shadows this denial"},
		{cases("a: {gt: 1}", "approve", "a: {gt: 5}, b: {equals: 1}", "deny"), "cannot be reached"},
		{cases("a: {gt: 5}", "deny", "a: {gt: 1}", "approve"), ""},
		{cases("a: {gt: 5}", "deny", "a: {gte: 5}", "approve"), ""},
		{cases("a: {under: /a}", "auto", "a: {under: /a/b}", "deny"), "cannot be reached"},
		{cases("a: {in: [x, y]}", "deny", "a: {equals: y}", "auto"), "cannot be reached"},
		{cases("a: {glob: '*.env'}", "deny", "a: {glob: 'x*.env'}", "auto"), "cannot be reached"},
		{cases("a: {runs: git push}", "approve", "a: {runs: git push -f}", "deny"), "cannot be reached"},
		{cases("a: {runs: git}", "auto", "a: {runs: git push}", "deny"), `shadows "t (case 2): deny"`},
		{cases("a: {under: /a}", "auto", "a: {glob: '*.env'}", "deny"), `shadows "t (case 2): deny"`},
		{cases("a: {lte: 5}", "auto", "a: {gte: 5}", "deny"), "shadows"},
		{cases("a: {lte: 5}", "auto", "a: {gt: 5}", "deny"), ""},
		{cases("a: {under: /a}", "auto", "a: {under: /b}", "deny", "", "deny"), ""},
		{cases("a: {sql: read}", "auto", "a: {sql: destroy}", "deny"), ""},
		{cases("a: {runs: ls}", "auto", "a: {runs: rm}", "deny"), ""},
		{cases("a: {equals: get}", "auto", "a: {glob: 'del*'}", "deny"), ""},
		{cases("a: {present: false}", "auto", "a: {glob: x}", "deny"), ""},
		{cases("a: {glob: /tmp/*}", "auto"), `use "under"`},
		{"rules: {t: [{then: approve, approvers: 2}]}\npeople: {a: {uid: 1}}", `needs 2 approvers, but "people" lists 1`},
		{cases("command: {glob: ls *}", "auto"), `use "runs"`},
		{cases("command: {glob: ls *, runs: ls}", "auto"), ""},
		{"people: {a: {}}", "can decide nothing"},
		{"wait: 10m", "no effect"},
		{"timeout: 0", "refuses every call"},
		{"telemetry: true", "nothing is sent"},
		{"channels: {telegram: {}}", "nobody can decide"},
		{`redact_text: ['token=\S+']`, "a command could hide"},
		{`redact_text: ['key (a.{8})']`, "a command could hide"},
		{`redact_text: ['token=[\w-]+']`, ""},
	} {
		got := load(t, c.text).Lint()
		if len(got) != min(len(c.want), 1) || !strings.Contains(strings.Join(got, ""), c.want) {
			t.Errorf("%s\n got %q\nwant %q", c.text, got, c.want)
		}
	}
}

func TestLintWarnsOfOtherToolsPatterns(t *testing.T) {
	denial := func(condition string) string { return "rules: {t: [{then: deny, when: {a: {" + condition + "}}}]}" }
	for text, want := range map[string]string{
		`rules: {"Bash(git push:*)": deny}`:                       `with its "("`,
		`rules: {"drop_*|delete_*": deny}`:                        `with its "|"`,
		denial(`glob: "*.{env,pem}"`):                             "brackets match themselves",
		denial(`glob: "~/.ssh/*"`):                                "~ is not expanded",
		denial(`under: /etc/**`):                                  "under takes a folder",
		denial(`runs: "git push *"`):                              "matches only itself",
		denial(`runs: "git push -f, git rebase"`):                 "one command with a comma",
		`rules: {defaults: deny}`:                                 "move it out",
		`redact: ["edits[*].pin"]`:                                "brackets and $",
		`redact: ["*.pin, *.token"]`:                              "one path with a comma",
		`redact_text: ['/ghp_\w+/gi']`:                            "the slashes and flags",
		`rules: {t: [{then: deny, when: {"a[0]": {equals: 1}}}]}`: "brackets and $",
		denial(`equals: "*.env"`):                                 `for a wildcard use "glob"`,
		denial(`regex: "/^drop/"`):                                "the slashes and flags",
		denial(`regex: "/srv/.*/"`):                               "",
		denial(`runs: "rm -r /*"`):                                "",
		`redact_text: ['key=(?P<secret>\S+)']`:                    "a command could hide",
		`redact_text: ['key\s+(?P<secret>[a-z]+)']`:               "",
	} {
		if got := strings.Join(load(t, text).Lint(), "\n"); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q", text, got)
		}
	}
}
