package shell

import (
	"slices"
	"strings"
	"testing"
)

func pattern(t testing.TB, s string) *Pattern {
	t.Helper()
	p, err := ParsePattern(s)
	if err != nil {
		t.Fatalf("pattern %q: %v", s, err)
	}
	return p
}

// might returns the best match among the commands of s.
func might(t testing.TB, s Script, runs string) Match {
	p, best := pattern(t, runs), No
	for _, c := range s.Commands {
		if m := c.Might(p); m == Yes || best == No {
			best = m
		}
	}
	return best
}

func TestMightIsGenerous(t *testing.T) {
	for runs, lines := range map[string]map[Match][]string{
		"git push --force": {
			Yes: {"git push --force", "/usr/bin/git -C x push origin main --force", "GIT push -f", "git push -uf o m", "git push o +main", `git push o "+$b"`,
				"git push --forc", `g"i"t pu\sh '--force'`, "X=1 env timeout 5 git push -f >log", `git push "$remote" -f`, "git \"$(cat <<E\npush\nE\n)\" -f"},
			Unknown: {"git push $x", `git push "$x"`, `git "$a" "$b"`, `git "$@"`, "git \"$(cat <<E >&2\na\nE\n)push\" -f", "git push --{force,x}", "git push *", "$x", "xargs git push",
				"git -C $d log $x", "git -c x $y", "git submodule foreach $x", "git subtree push $x"},
			No: {"git push", "git push --force-with-lease", "git push --follow-tags", "git fetch --force", "echo git push --force", "gitk push --force",
				"git commit -m 'push --force'", `git log "$x"`, `git push o "feature/$x"`, "git add *.go", "git add *", "git diff $(git merge-base HEAD main)", `git -C "$d" log $a..HEAD`, "git commit -m \"$(cat <<'E'\nx\nE\n)\" \"$f\""},
		},
		"rm -rf": {
			Yes:     {"rm -rf x", "rm -fr x", "rm -r -f x", "rm x -Rvf", "rm --recursive --force x", "rm --rec -f x", `\rm -rf x`, `find . -exec rm -rf {} +`},
			Unknown: {`rm -r "$x"`, "rm *", "rm -r$x y"},
			No:      {"rm -r x", "rm -f x", "rm rf", "rm -f ./$'x'", `rm -f "./$x"`, "rm -f *.o", "rm --no-preserve-root x", `find . -exec rm -f {} +`, "git rm -rf x"},
		},
		"rm -r /etc": {
			Yes:     {"rm -r /etc/", "rm -r //etc/.", "rm -r /tmp/../etc"},
			Unknown: {"rm -r /e*", "rm -r /*/", `rm -r "/tmp/$x"`, `find / -exec rm -r {} +`},
			No:      {"rm -r /etcetera", "rm -r etc", "rm -r /*.bak", "rm -r dist/*", `rm -r "./$x"`},
		},
		"rm -r /*":                      {Yes: {"rm -r /*"}, No: {"rm -r /tmp"}},
		"rm -r ~":                       {Yes: {"rm -r ~", "rm -r ~/"}, Unknown: {`rm -r "$HOME"`}},
		"git branch -D":                 {Yes: {"git branch -D x", "git branch -df x", "git branch --delete --force x"}, No: {"git branch -d x"}},
		"git push -d":                   {Yes: {"git push --delete o x", "git push o :x"}, No: {"git push o a:b"}},
		"git push main":                 {Yes: {"git push o +main"}},
		"find -delete":                  {Yes: {"find . -delete"}, No: {"find . -depth -ls"}},
		"terraform apply -auto-approve": {Yes: {"terraform apply --auto-approve", "terraform apply -auto-approve=true"}, No: {"terraform apply -a"}},
		"kubectl delete --namespace=prod": {
			Yes:     {"kubectl -n prod delete x", "kubectl delete --namespace prod", "kubectl delete -n=prod", "kubectl delete -nprod"},
			Unknown: {`kubectl delete --namespace="$n"`, `kubectl delete pod "$x"`},
			No:      {"kubectl delete -n test"},
		},
		"/bin/rm": {Yes: {"rm x"}, No: {"PATH=."}},
	} {
		for want, lines := range lines {
			for _, line := range lines {
				if got := might(t, Read(line), runs); got != want {
					t.Errorf("runs %q, line %q: got %d, want %d", runs, line, got, want)
				}
			}
		}
	}
}

// auto reports whether a policy with these auto patterns would pass line.
func auto(t testing.TB, line string, runs ...string) bool {
	s := Read(line)
	for _, c := range s.Commands {
		if !slices.ContainsFunc(runs, func(r string) bool { return c.Is(pattern(t, r)) }) {
			return false
		}
	}
	return s.Doubt == "" && len(s.Commands) > 0
}

func TestIsIsNarrow(t *testing.T) {
	runs := []string{"git status", "ls", "echo", "cat", "printf", "test", "find", "nice", "env", "xargs", "sh", "read", "export", "timeout 60 make", "sudo -n id", "bash build.sh"}
	for _, line := range []string{
		"git status", "git  'status' -s", "git status 2>&1 | cat", "ls >/dev/null && git status $x", "LC_ALL=C git status", "ls $(git status)",
		"for f in *.go; do cat $f; done", "x=1; echo $x $((1+2))", "nice git status", "env LANG=C ls", "sh -c 'git status'", "find . -exec cat {} +",
		"ls | xargs cat", "timeout 60 make test", "bash build.sh -v", "sudo -n id", "ls | while read -r f; do cat \"$f\"; done", `test -f "$f"`,
	} {
		if !auto(t, line, runs...) {
			t.Errorf("%q is not auto: %s", line, showAll(Read(line)))
		}
	}
	for _, line := range []string{
		"git", "git push", "git -c core.pager=x status", "git statuses", "./git status", "/tmp/git status", "Git status", "git $x", "git statu?",
		"git \"$(cat <<E\nstatus\nE\n)\"", "git status; rm x", "git status $(rm x)", "git status >f", "git status <f", "git status >&f", "git status >$x", "ls {fd}>/dev/null",
		"{ git status; } >f", "(ls) >f", ">f; ls", "GIT_DIR=x git status", "x=1 git status", "PATH=.; git status", "path=(.); ls", "https_proxy=x; ls",
		"for PATH in .; do ls; done", "echo ${PATH:=.}; ls", "echo $((PATH=1)); ls", "printf -v PATH .; ls", "read PATH; ls", "export PATH=.; ls", "export x=1; ls",
		"x=$(cat f); echo $((x))", "x=$(cat f); echo ${!x}", `x=$(cat f); test -v "$x"`, "ls() { ls | ls & }; ls", `find . "$x"`,
		"timeout 5 git status", "sudo git status", "sudo -n git status", "nice rm x", "env PATH=. ls", "nice ls >f", "X=1 sh -c ls", "sh -kc 'ls PATH=.'",
		"echo ls | sh", "sh x.sh", "xargs git", "find . -exec rm {} +", "make", "timeout 60 make; make", "timeout 60 make >f", "id",
	} {
		if auto(t, line, runs...) {
			t.Errorf("%q is auto: %s", line, showAll(Read(line)))
		}
	}
}

func TestPatternForAWrapperDoesNotCoverItsCommand(t *testing.T) {
	for runs, line := range map[string]string{"timeout 5": "timeout 5 rm x", "nice env": "nice env rm x", "sudo": "sudo rm x", "xargs nice": "xargs nice rm"} {
		if auto(t, line, runs) {
			t.Errorf("runs %q passes %q", runs, line)
		}
	}
}

func TestParsePatternRefusesMoreThanWords(t *testing.T) {
	for runs, want := range map[string]string{
		"": "no program", "curl | sh": "one program", "a > b": "one program", "rm $HOME": "variable", "a 'b": "not closed", "X=1 a": "assignment", "mkfs.*": "wildcard",
	} {
		if _, err := ParsePattern(runs); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", runs, err, want)
		}
	}
}
