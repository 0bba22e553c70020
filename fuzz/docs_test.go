package fuzz

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/daemonsudo/daemonsudo/fuzz/internal/rig"
	"github.com/daemonsudo/daemonsudo/policy"
)

// A reader who follows the docs to a test, a source file or a heading must find it.
func TestDocsPointToWhatExists(t *testing.T) {
	read := func(path string) string {
		text, _ := os.ReadFile(path)
		return string(text)
	}
	var tests strings.Builder
	var pages []string
	rig.Check(t, filepath.WalkDir(rig.Root(), func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.Name() == "node_modules" || d.Name() == "vendor" || d.Name() == ".git":
			return filepath.SkipDir
		case strings.HasSuffix(path, "_test.go"):
			tests.WriteString(read(path))
		case strings.HasSuffix(path, ".md"):
			pages = append(pages, path)
		}
		return nil
	}))
	anchors := func(page string) map[string]bool {
		found := map[string]bool{"": true}
		for _, m := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(read(page), -1) {
			found[strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")] = true
		}
		return found
	}
	for _, page := range pages {
		text := read(page)
		for _, m := range regexp.MustCompile("`((?:Test|Fuzz|Benchmark)[A-Z]\\w+)`").FindAllStringSubmatch(text, -1) {
			if !strings.Contains(tests.String(), "func "+m[1]+"(") {
				t.Errorf("%s names %s, which does not exist", page, m[1])
			}
		}
		for _, m := range regexp.MustCompile("`((?:gate|mcp|ledger|approve|policy)/[\\w/.]+)`").FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(rig.Root(), m[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
		for _, m := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(text, -1) {
			target := page
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			if _, err := os.Stat(target); err != nil || !anchors(target)[m[2]] {
				t.Errorf("%s links to %s#%s, which does not exist", page, m[1], m[2])
			}
		}
	}
	_, example, _ := strings.Cut(read(filepath.Join(rig.Root(), "README.md")), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	if _, err := policy.Parse([]byte(example)); err != nil {
		t.Errorf("the README's gate.yaml: %v", err)
	}
}
