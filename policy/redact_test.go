package policy

import (
	"reflect"
	"strings"
	"testing"
)

func TestRedact(t *testing.T) {
	p := load(t, `
redact: ["*.password", "*.Authorization", auth, fields.value, "rows.*.pin", argv.1]
redact_text: ['ghp_\w{4}', 'p_\w{4}-end', '\d{16}', 'redacted', '(?i)pin \d+', 'x?(one|two)=\d']
`)
	for _, c := range []struct{ args, want, paths string }{
		{`{"a":1,"b":[true,null,{}],"passwords":"x"}`, `{"a":1,"b":[true,null,{}],"passwords":"x"}`, ""},
		{`{"password":"x","db":{"PassWord":7}}`, `{"password":"[redacted]","db":{"PassWord":"[redacted]"}}`, "db.PassWord|password"},
		{`{"paſſword":"x","h":{"authorization":"x"}}`, `{"paſſword":"[redacted]","h":{"authorization":"[redacted]"}}`, "h.authorization|paſſword"},
		{`{"l":[[{"password":"x"}]]}`, `{"l":[[{"password":"[redacted]"}]]}`, "l.0.0.password"},
		{`{"auth":{"k":"x"},"x":{"auth":1}}`, `{"auth":"[redacted]","x":{"auth":1}}`, "auth"},
		{`{"fields":[{"name":"n","value":"x"}]}`, `{"fields":[{"name":"n","value":"[redacted]"}]}`, "fields.0.value"},
		{`{"rows":[{"pin":1}],"argv":["a","x"]}`, `{"rows":[{"pin":"[redacted]"}],"argv":["a","[redacted]"]}`, "argv.1|rows.0.pin"},
		// Only the match goes, so the approver still reads the rest of the command.
		{`{"c":"curl ghp_aaaa; rm -r x # ghp_bbbbghp_cccc"}`, `{"c":"curl [redacted]; rm -r x # [redacted][redacted]"}`, "c"},
		{`{"c":"ghp_aaaa-end."}`, `{"c":"[redacted]."}`, "c"},
		{`{"c":"Pin 12, two=3"}`, `{"c":"[redacted], [redacted]"}`, "c"},
		{`{"n":4242424242424242}`, `{"n":"[redacted]"}`, "n"},
		// No entry may hide behind another whose key looks the same once redacted.
		{`{"k ghp_aaaa":1,"k ghp_bbbb":{"password":2}}`, `{"k [redacted]":1,"k [redacted] (2)":{"password":"[redacted]"}}`, "k [redacted]|k [redacted] (2)|k [redacted] (2).password"},
	} {
		args := arguments(t, c.args)
		shown, paths := p.Redact(args)
		if !reflect.DeepEqual(shown, arguments(t, c.want)) || strings.Join(paths, "|") != c.paths {
			t.Errorf("%s: got %v, %q", c.args, shown, paths)
		}
		if !reflect.DeepEqual(args, arguments(t, c.args)) {
			t.Errorf("%s was changed", c.args)
		}
	}
}

func TestRedactedKeyDoesNotReplaceALookalike(t *testing.T) {
	shown, _ := load(t, "redact_text: [s3]").Redact(arguments(t, `{"[redacted]":1,"[redacted] (2)":2,"s3":3}`))
	if want := arguments(t, `{"[redacted]":1,"[redacted] (2)":2,"[redacted] (3)":3}`); !reflect.DeepEqual(shown, want) {
		t.Errorf("got %v", shown)
	}
}

func TestRedactCutsLongPaths(t *testing.T) {
	key := strings.Repeat("é", 1000)
	shown, paths := load(t, `redact: ["*.pin"]`).Redact(arguments(t, `{"ab":{"`+key+`":[{"pin":"s3"},{"pin":"s3"}]}}`))
	if len(paths) != 1 || paths[0] != "ab."+key[:252]+"…" {
		t.Errorf("got %q", paths)
	}
	if anyString(shown, func(s string) bool { return s == "s3" }) {
		t.Error("a secret under a long key was kept")
	}
}
