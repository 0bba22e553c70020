package policy

import (
	"slices"
	"strings"
	"testing"
)

func TestSplitArgv(t *testing.T) {
	for command, want := range map[string][]string{
		"apt-get  install\t-y jq\r\n":      {"apt-get", "install", "-y", "jq"},
		`touch 'a b' "c \"d\"" e\ f '' é`:  {"touch", "a b", `c "d"`, "e f", "", "é"},
		`sh -c 'a | b > $c'`:               {"sh", "-c", "a | b > $c"},
		`find / -name '*.o' -exec x {} \;`: {"find", "/", "-name", "*.o", "-exec", "x", "{}", ";"},
		"env A=1 dd of=x~ \\\n a#b":        {"env", "A=1", "dd", "of=x~", "a#b"},
		"usermod -aG sudo x":               {"usermod", "-aG", "sudo", "x"},
	} {
		if got, err := SplitArgv(command); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v", command, got, err)
		}
	}
}

func TestSplitArgvSaysHowToRephrase(t *testing.T) {
	for want, commands := range map[string][]string{
		"begins with sudo": {"sudo hunter2", " /usr/bin/sudo -n id", "'sudo' id"},
		"a pipe, a list":   {"a | hunter2", "a && b", "a; b", "a &", "a\nb", "(a)"},
		"a redirection":    {"a > hunter2", "a <b", "a 2>&1", "a &>b", "a <<E"},
		"env NAME=value":   {"A=hunter2 b", "'A=1' b"},
		"not closed":       {"a 'hunter2", `a "b`},
		"backslash":        {`a \`},
		"substitution":     {"a $hunter2", `a "$(b)"`, "a `b`", `a "$(echo b)"`, "a <(b)"},
		"wildcard":         {"rm /tmp/*", "a {b,c}"},
		"full path":        {"ls ~/x"},
		"comment":          {"a #b"},
		"an option":        {"-u root id", "-s"},
		"no program":       {"", " \n", "'' a"},
		"NUL":              {"a\x00b"},
	} {
		for _, command := range commands {
			argv, err := SplitArgv(command)
			if err == nil || argv != nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q: got %q, %v; want two lines with %q", command, argv, err, want)
			}
		}
	}
}
