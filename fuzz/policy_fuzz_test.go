package fuzz

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/daemonsudo/daemonsudo/policy"
)

func policyNeedsSeeds(f *testing.F) {
	if seeds, _ := os.ReadDir("testdata/fuzz/" + f.Name()); len(seeds) == 0 {
		f.Fatal("the seed corpus is empty")
	}
}

func policyArguments(text []byte) (args map[string]any, ok bool) {
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	err := d.Decode(&args)
	return args, err == nil && args != nil
}

// FuzzPolicy checks that any file is refused with a position or gives verdicts
// that are repeatable, and never auto or grantable where there is doubt.
func FuzzPolicy(f *testing.F) {
	policyNeedsSeeds(f)
	f.Fuzz(func(t *testing.T, text []byte, tool string, rawArgs []byte) {
		p, err := policy.Parse(text)
		if err != nil {
			if p != nil || !strings.HasPrefix(err.Error(), "line ") {
				t.Fatalf("got %v and %v", p, err)
			}
			return
		}
		p.Lint()
		args, _ := policyArguments(rawArgs)
		for _, door := range []string{"proxy", "hook", "sudo"} {
			call := policy.Call{Door: door, Tool: tool, Args: args, Cwd: "/w", StateDir: "/h/.gate", Home: "/h"}
			v := p.Decide(call)
			if v != p.Decide(call) || v.Rule == "" || (v.Action == policy.Approve) != (v.Approvers > 0) ||
				(v.Undecided != "" || door == "sudo") && (v.Action == policy.Auto || v.Grantable) {
				t.Fatalf("%s: %+v", door, v)
			}
		}
	})
}

// FuzzRedact checks, against a plain walk of the same rules, that every secret
// is withheld and that nothing else is.
func FuzzRedact(f *testing.F) {
	policyNeedsSeeds(f)
	p, err := policy.Parse([]byte(`{redact: ["*.pw"], redact_text: ["k_[0-9]{2}"]}`))
	if err != nil {
		f.Fatal(err)
	}
	token, secretKey := regexp.MustCompile(`k_[0-9]{2}`), regexp.MustCompile(`(?i)(^|\.)pw$`)
	masked := func(s string) string { return token.ReplaceAllString(s, "[redacted]") }
	var agrees func(value, shown any) bool
	agrees = func(value, shown any) bool {
		switch value := value.(type) {
		case string:
			return shown == masked(value)
		case []any:
			list, _ := shown.([]any)
			for i := range value {
				if len(list) != len(value) || !agrees(value[i], list[i]) {
					return false
				}
			}
			return len(list) == len(value)
		case map[string]any:
			object, _ := shown.(map[string]any)
			for key, item := range value {
				found := false
				for name, got := range object {
					if token.MatchString(name) {
						return false
					}
					if name == key || masked(key) != key && strings.HasPrefix(name, masked(key)) {
						found = found || secretKey.MatchString(key) && got == "[redacted]" || !secretKey.MatchString(key) && agrees(item, got)
					}
				}
				if !found {
					return false
				}
			}
			return len(object) == len(value)
		}
		return shown == value
	}
	f.Fuzz(func(t *testing.T, rawArgs []byte) {
		args, ok := policyArguments(rawArgs)
		if !ok {
			return
		}
		shown, paths := p.Redact(args)
		before, _ := policyArguments(rawArgs)
		if !reflect.DeepEqual(args, before) {
			t.Fatal("the arguments were changed")
		}
		if !agrees(args, shown) || token.MatchString(strings.Join(paths, " ")) || len(paths) == 0 && !reflect.DeepEqual(args, shown) {
			t.Fatalf("got %v and %q", shown, paths)
		}
	})
}
