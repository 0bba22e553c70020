// Package install wires the hook door into a coding agent's settings.
//
// It changes only our own handlers there. A file is replaced in one step or not
// at all, and one that it cannot read with certainty is left alone.
package install

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/daemonsudo/daemonsudo/presets"
)

// A Target is one agent's settings, the user's or a project's.
type Target struct {
	Path string

	agent     *agent
	inProject bool
}

// Find returns the named agent's settings for the user or, with inProject, for
// the working directory.
func Find(name string, inProject bool) (*Target, error) {
	var names []string
	for i := range agents {
		if agents[i].name == name {
			return agents[i].target(inProject)
		}
		names = append(names, agents[i].name)
	}
	return nil, fmt.Errorf("unknown agent %q\ninstall takes %s or system", name, strings.Join(names, ", "))
}

func (a *agent) target(inProject bool) (*Target, error) {
	path := a.project
	if !inProject {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, err
		}
		path = filepath.Join(cmp.Or(os.Getenv(a.variable), filepath.Join(home, a.folder)), a.file)
	}
	path, err := filepath.Abs(path)
	return &Target{path, a, inProject}, err
}

// Entry returns what Add would write where there were no settings.
func (t *Target) Entry(c Command) ([]byte, error) { return t.merge(nil, c) }

// Add installs c, and reports whether that changed anything.
func (t *Target) Add(c Command) (changed bool, err error) {
	old, err := t.read()
	if err != nil {
		return false, err
	}
	if _, command := t.installed(old); strings.Contains(command, " --config ") && c.Config == "" {
		return false, fmt.Errorf("the entry in %s names a policy, which this would drop\ngive --config again, or --remove the entry first", t.Path)
	}
	text, err := t.merge(old, c)
	if err != nil {
		return false, err
	}
	if t.agent.entry == nil {
		// First the file that the extension imports.
		if changed, err = replaceFile(t.beside("sudo.ts"), presets.PiSudo); err != nil {
			return false, err
		}
	}
	wrote, err := replaceFile(t.Path, text)
	return changed || wrote, err
}

// Remove takes our entry out, and reports whether there was one.
func (t *Target) Remove() (changed bool, err error) {
	old, err := t.read()
	if err != nil || old == nil {
		return false, err
	}
	if t.agent.entry == nil {
		if err := os.Remove(t.Path); err != nil {
			return false, err
		}
		os.Remove(t.beside("sudo.ts"))
		os.Remove(t.beside("")) // fails, as it should, if the user keeps more there
		return true, nil
	}
	s, err := parseSettings(old)
	if err != nil {
		return false, t.leftAlone(err)
	}
	rest, err := s.withHooks(nil, nil)
	if err != nil || bytes.Equal(rest, s) {
		return false, t.leftAlone(err)
	}
	if filepath.Base(t.Path) == "daemonsudo.json" && len(rest.with("version", nil).members()) == 0 {
		return true, os.Remove(t.Path)
	}
	return replaceFile(t.Path, rest)
}

// merge returns the file's text with c in it.
func (t *Target) merge(old []byte, c Command) ([]byte, error) {
	c.agent, c.inProject = t.agent, t.inProject
	for _, path := range []string{c.Binary, c.Home, c.DB, c.Socket, c.Config} {
		// Some agents expand $NAME in their settings, whatever the quotes.
		if strings.Contains(path, "$") || strings.ContainsFunc(path, unicode.IsControl) || !utf8.ValidString(path) {
			return nil, fmt.Errorf("cannot put the path %q in an agent's settings\nuse one in UTF-8, with no $ or control character", path)
		}
	}
	if t.agent.entry == nil {
		pins := encode(object{"command": append([]string{c.Binary}, c.pins()...), "home": c.Home})
		return piPins().ReplaceAllLiteral(presets.PiExtension, slices.Concat([]byte("const pins: Pins = "), pins, []byte(";"))), nil
	}
	s, err := parseSettings(old)
	if err != nil {
		return nil, t.leftAlone(err)
	}
	if t.agent.versioned && s.get("version") == nil {
		s = s.with("version", []byte("1"))
	}
	events := append([]string{t.agent.gate}, t.agent.others...)
	s, err = s.withHooks(events, func(event string) any { return t.agent.entry(c, event) })
	if err == nil && t.agent.name == "claude-code" {
		err = checkTimeouts(s)
	}
	return s, t.leftAlone(err)
}

type object = map[string]any

// piPins matches the line of the Pi extension that install fills in.
func piPins() *regexp.Regexp { return regexp.MustCompile(`(?m)^const pins: Pins = (.*);$`) }

// checkTimeouts finds the likeliest of the faults for which Claude Code
// silently drops a whole settings file, and our hooks with it.
func checkTimeouts(s settings) error {
	for _, event := range s.get("hooks").members() {
		for _, h := range s.handlers(event.key) {
			text := settings(h).get("timeout")
			if n, _ := strconv.ParseFloat(string(text), 64); text != nil && n <= 0 {
				return fmt.Errorf("a timeout under %q is not a positive number, so Claude Code ignores the whole file", "hooks."+event.key)
			}
		}
	}
	return nil
}

func (t *Target) leftAlone(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w\nnothing was changed; mend the file, or edit it by hand (--print shows our entry)", t.Path, err)
}

// Steps returns what is left to the user after Add.
func (t *Target) Steps() []string {
	var steps []string
	for _, obstacle := range t.obstacles() {
		steps = append(steps, "mend this: "+obstacle)
	}
	if other, err := t.agent.target(!t.inProject); err == nil && other.Path != t.Path {
		text, _ := other.read()
		if _, command := other.installed(text); command != "" {
			steps = append(steps, "remove this entry or the one in "+other.Path+": with both, a call may be asked about twice")
		}
	}
	if t.inProject {
		steps = append(steps, "keep the entry out of version control: it holds this machine's paths")
		if t.agent.trust != "" {
			steps = append(steps, "trust this folder in "+t.agent.trust+", which otherwise ignores its settings")
		}
	}
	return append(steps, t.agent.step)
}

// obstacles finds settings that switch our entry off, or double it.
func (t *Target) obstacles() (found []string) {
	paths := []string{t.Path}
	if other, err := t.agent.target(!t.inProject); err == nil && other.Path != t.Path {
		paths = append(paths, other.Path)
	}
	if t.agent.name == "claude-code" {
		paths = append(paths, filepath.Join(".claude", "settings.local.json"))
	}
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		s, _ := parseSettings(text)
		if string(s.get("disableAllHooks")) == "true" || string(s.get("hooksConfig").get("enabled")) == "false" {
			found = append(found, path+" turns all hooks off")
		}
		if s.hasPlugin() {
			found = append(found, path+" also enables the daemonsudo plugin")
		}
	}
	return found
}

func (s settings) hasPlugin() bool {
	return string(s.get("enabledPlugins").get("daemonsudo@daemonsudo")) == "true"
}

// installed returns the binary and the whole command of our entry in a file's
// text. The binary is "" where the entry does not pin one.
func (t *Target) installed(text []byte) (binary, command string) {
	if t.agent.entry == nil {
		var pins struct{ Command []string }
		if m := piPins().FindSubmatch(text); m != nil && json.Unmarshal(m[1], &pins) == nil && len(pins.Command) > 0 {
			return pins.Command[0], strings.Join(pins.Command, " ")
		}
		return "", ""
	}
	s, _ := parseSettings(text)
	for _, text := range append(s.handlers(t.agent.gate), s.handlers("PermissionRequest")...) {
		if h := readHandler(text); ours(h.text()) {
			binary, _, pinned := strings.Cut(h.text(), " hook --agent "+t.agent.name+" --timeout ")
			if !pinned {
				binary = ""
			} else if h.Args == nil && strings.HasPrefix(binary, "'") {
				binary = strings.ReplaceAll(strings.TrimSuffix(binary[1:], "'"), `'\''`, "'")
			}
			return binary, h.text()
		}
	}
	return "", ""
}

// Wired returns a line for each of the user's and the working directory's
// settings files that has our entry, with anything that stops it from working.
func Wired() (lines []string) {
	for i := range agents {
		var seen string
		for _, inProject := range []bool{false, true} {
			t, err := agents[i].target(inProject)
			if err != nil || t.Path == seen {
				continue
			}
			seen = t.Path
			text, _ := t.read()
			line := t.agent.name + ": " + t.Path
			binary, command := t.installed(text)
			if command == "" {
				if s, _ := parseSettings(text); s.hasPlugin() {
					lines = append(lines, line+" (by the plugin)")
				}
				continue
			}
			faults := t.obstacles()
			if binary == "" {
				faults = append(faults, `nothing is pinned: run "daemonsudo install `+t.agent.name+`"`)
			} else if _, err := os.Stat(binary); err != nil {
				faults = append(faults, fmt.Sprintf("%q is missing, so every call is refused", binary))
			}
			if len(faults) > 0 {
				line += " (" + strings.Join(faults, "; ") + ")"
			}
			lines = append(lines, line)
		}
	}
	return lines
}

// read returns nil where there is no file.
func (t *Target) read() ([]byte, error) {
	text, err := os.ReadFile(t.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

func (t *Target) beside(name string) string { return filepath.Join(filepath.Dir(t.Path), name) }
