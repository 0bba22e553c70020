package policy

import (
	"path"
	"slices"
	"strings"
	"unicode"
)

// namesFolder reports whether any string or key in args names the state
// folder or something in it. It reads text and nothing else, so it does not
// see a symlink, a wildcard or a name that is put together at run time.
func namesFolder(args map[string]any, folder, home, cwd string) bool {
	if folder == "" {
		return false
	}
	f := stateFolder{path: path.Clean(bare(folder)), home: bare(home), cwd: path.Clean(bare(cwd))}
	f.name = path.Base(f.path)
	f.inside = within(f.cwd, f.path)
	return anyString(args, f.namedBy)
}

func anyString(value any, test func(string) bool) bool {
	switch value := value.(type) {
	case string:
		return test(value)
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return anyString(item, test) })
	case map[string]any:
		for key, item := range value {
			if test(key) || anyString(item, test) {
				return true
			}
		}
	}
	return false
}

// bare drops a shell's quoting, and the letter case that macOS ignores.
func bare(text string) string { return unquote.Replace(strings.ToLower(text)) }

var (
	unquote     = strings.NewReplacer(`"`, "", "'", "", `\`, "")
	homeAsTilde = strings.NewReplacer("${home}", "~", "$home", "~")
)

// A stateFolder holds bare paths.
type stateFolder struct {
	path, name, home, cwd string
	inside                bool // cwd is in the folder
}

func endsWord(r rune) bool {
	return (r < 'a' || r > 'z') && (unicode.IsSpace(r) || strings.ContainsRune(";&|<>()[]{}`,=:\x00", r))
}

func (f *stateFolder) namedBy(text string) bool {
	if text = bare(text); !f.inside && !strings.Contains(text, f.name) {
		return false
	}
	text = homeAsTilde.Replace(text)
	// Written out, it may hold spaces, or follow "-f" or "file://".
	spellings := []string{f.path}
	if f.home != "" && within(f.path, f.home) {
		spellings = append(spellings, "~"+f.path[len(f.home):])
	}
	for _, spelling := range spellings {
		for rest, found := text, true; found; {
			if _, rest, found = strings.Cut(rest, spelling); found && (rest == "" || rest[0] == '/' || rest[0] == '*' || endsWord(rune(rest[0]))) {
				return true
			}
		}
	}
	if f.isPath(text) {
		return true
	}
	for word := range strings.FieldsFuncSeq(text, endsWord) {
		if f.isPath(word) {
			return true
		}
	}
	return false
}

func (f *stateFolder) isPath(word string) bool {
	if !f.inside && !strings.HasPrefix(word, f.name) && !strings.Contains(word, "/"+f.name) {
		return false
	}
	if rest, ok := strings.CutPrefix(word, "~/"); ok && f.home != "" {
		word = f.home + "/" + rest
	}
	file := resolve(f.cwd, word)
	if path.IsAbs(word) {
		return within(file, f.path)
	}
	if f.inside {
		// From here every word would do, so only what could be one of our files counts.
		return path.Dir(file) == f.path && (strings.HasPrefix(path.Base(file), "gate.") || strings.Contains(word, "*"))
	}
	// A relative path may start anywhere: after a cd, or in a server's own
	// folder. It counts if it is unlikely to mean anything else.
	segments := "/" + path.Clean(word) + "/"
	return within(file, f.path) || strings.Contains(segments, "/"+f.name+"/gate.") ||
		f.name[0] == '.' && strings.Contains(segments, "/"+f.name+"/")
}
