package ledger

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gowebpki/jcs"
)

var testStore = &Store{secret: bytes.Repeat([]byte{7}, 32)}

// setArgs redacts the argument "password", as a policy would.
func setArgs(t *testing.T, raw string, withhold bool) (*Receipt, string, error) {
	var shown map[string]any
	decoder := json.NewDecoder(strings.NewReader(raw))
	decoder.UseNumber()
	check(t, decoder.Decode(&shown))
	var redacted []string
	if shown["password"] != nil {
		shown["password"], redacted = "[redacted]", []string{"password"}
	}
	r := &Receipt{ID: NewID(), Door: "proxy"}
	card, err := testStore.SetArgs(r, []byte(raw), shown, redacted, withhold)
	text, _ := card.MarshalJSON()
	return r, string(text), err
}

func TestSetArgs(t *testing.T) {
	long := strings.Repeat("€", maxString/3+1)
	for _, c := range []struct {
		raw, stored, card string // card is stored unless given
		altered           []string
		withhold          bool
		salted, rawHash   bool
	}{
		{raw: `{ "b": 1.0, "a": "<\u00e9>" }`, stored: `{"a":"<é>","b":1}`},
		{raw: `{"n":[9007199254740992,1e21,0.10,-0,1E-7,"9007199254740993"]}`, stored: `{"n":[9007199254740992,1e+21,0.1,0,1e-7,"9007199254740993"]}`},
		{raw: `{"n":[9007199254740993,0.10000000000000000001,1e-400]}`, stored: `{"n":["9007199254740993","0.10000000000000000001","1e-400"]}`,
			altered: []string{"n.0", "n.1", "n.2"}, rawHash: true},
		{raw: `{"password":"1234"}`, stored: `{"password":"[redacted]"}`, altered: []string{"password"}, salted: true},
		{raw: `{"password":9007199254740993}`, stored: `{"password":"[redacted]"}`, altered: []string{"password"}, salted: true, rawHash: true},
		{raw: `{"a":"b"}`, withhold: true, stored: `{}`, card: `{"a":"b"}`, altered: []string{"*"}, salted: true},
		{raw: `{"s":"` + long[3:] + `x"}`, stored: `{"s":"` + long[3:] + `x"}`},
		{raw: `{"s":"` + long + `"}`, card: `{"s":"` + long + `"}`, altered: []string{"s"},
			stored: fmt.Sprintf(`{"s":"%s[shortened: 16386 bytes, %s]"}`, long[:1023], Hash([]byte(long)))},
	} {
		r, card, err := setArgs(t, c.raw, c.withhold)
		check(t, err)
		if c.card == "" {
			c.card = c.stored
		}
		full, _ := jcs.Transform([]byte(c.raw))
		if string(r.ArgsRedacted) != c.stored || card != c.card || !slices.Equal(r.Altered, c.altered) || r.ArgsSalted != c.salted ||
			(r.ArgsHash == Hash(full)) == c.salted || (r.ArgsRawHash != "") != c.rawHash || c.salted && r.ArgsRawHash == Hash([]byte(c.raw)) {
			t.Errorf("%.60s: card %.60s, receipt %.300s", c.raw, card, mustEncode(r))
		}
		check(t, r.Attest([]byte(c.raw), saltFor(testStore.secret, r.ID)))
	}
}

func TestEqualSecretsHashDifferently(t *testing.T) {
	a, _, _ := setArgs(t, `{"password":"1234"}`, false)
	b, _, _ := setArgs(t, `{"password":"1234"}`, false)
	if want := Hash([]byte(saltFor(testStore.secret, a.ID) + `{"password":"1234"}`)); a.ArgsHash != want || b.ArgsHash == want {
		t.Errorf("%s and %s, want %s and another", a.ArgsHash, b.ArgsHash, want)
	}
}

func TestNoCanonicalFormNoSharedHash(t *testing.T) {
	hashes := map[string]bool{}
	for _, raw := range []string{`{"s":"\ud800"}`, `{"s":"\ud800\u0041"}`, `{"s":1e400}`, `{"s":"a","s":"b"}`, `{"s":"\ufffd"}`} {
		hashes[HashJSON([]byte(raw))] = true
		r, _, err := setArgs(t, raw, false)
		if refused := err != nil && string(r.ArgsRedacted) == "{}" && r.ArgsSalted; refused == strings.Contains(raw, "fffd") {
			t.Errorf("%s: %v", raw, err)
		}
	}
	if len(hashes) != 5 || HashJSON([]byte(`{"s": "\ud800"}`)) != Hash([]byte(`{"s": "\ud800"}`)) {
		t.Error("results with no canonical form are not hashed as bytes")
	}
}

func TestFingerprint(t *testing.T) {
	groups := [][]string{
		{`{"a":1,"n":9007199254740993}`, `{ "n":9007199254740993, "a":1.0 }`},
		{`{"a":1,"n":9007199254740992}`},
		{`{"a":1,"n":"9007199254740993"}`},
		{`{"a":"\\","n":9007199254740993}`},
		{`{"a":"\\","n":9007199254740992}`},
	}
	prints := map[string]bool{}
	for i, group := range groups {
		for _, raw := range group {
			if prints[testStore.Fingerprint([]byte(raw))] = true; len(prints) != i+1 {
				t.Fatalf("%s is in the wrong group", raw)
			}
		}
	}
}

func TestAttest(t *testing.T) {
	for _, c := range []struct{ sent, claimed, problem string }{
		{`{"a":1,"password":"x"}`, `{"password": "x", "a": 1.0}`, ""},
		{`{"a":1,"password":"x"}`, `{"a":1,"password":"y"}`, "hash differs"},
		{`{"a":1,"password":"x"}`, `{"a":1,"password":"[redacted]"}`, "hash differs"},
		{`{"a":1,"password":"x"}`, `{"ran":1}`, "what ran"},
		{`{"n":9007199254740993}`, `{ "n": 9007199254740993 }`, ""},
		{`{"n":9007199254740993}`, `{"n":9007199254740992}`, "last digits"},
		{`{"n":9007199254740992}`, `{"n":9007199254740993}`, "last digits"},
	} {
		r, _, _ := setArgs(t, c.sent, false)
		r.RanArgsHash = testStore.HashArgs(r, []byte(`{"ran":1}`))
		err := r.Attest([]byte(c.claimed), saltFor(testStore.secret, r.ID))
		if (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) {
			t.Errorf("%s for %s: %v", c.claimed, c.sent, err)
		}
	}
}

// The scanner accepts a text exactly if jcs leaves it as it is, lone
// surrogates aside.
func FuzzCanonical(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,true,null,{}],"b":"é\n\u001f\"\\"}`, `{"b":1,"a":2}`, `{"a":1,"a":1}`, `{"":1,"":2}`, `{"\n":1,"A":2,"\\":3}`, "{\"😀\":1,\"\ufb33\":2}",
		`[1e+21,1e21,1e-7,0.000001,-0,1.0,01,+1,1e400,9007199254740993,100000000000000000000]`, `[-0]`, `[1e+21]`, `[1,]`, `{"a":1,}`, `[ ]`,
		`["\/"]`, `["\u0041"]`, `["\u000a"]`, `["\u001F"]`, `["\u+01f"]`, `["\ud83d\ude00"]`, `["\ud83d"]`, "[\"\xff\"]", "[\"\x7f\"]", `["\`, `1`, `"x"`, ``,
		" {\t\"b\" : [ {\"y\":{ }, \"x\":[ ]} , 2 ],\r\n\"a\":null } ", `{"b":1,"a":2,"b":3}`, `{"a!":1,"a":2}`, "{\"\ufb33\":2,\"😀\":1}", `{1:2}`, `[1 2]`, `[,1]`, `{"b":"\ud83d","a":1}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		s := scanner{text: text}
		accepted := s.whole()
		want, err := jcs.Transform(text)
		if s.surrogate && accepted && (err == nil || !json.Valid(text)) ||
			!s.surrogate && len(text) < 1000 && accepted != (err == nil && bytes.Equal(want, text)) {
			t.Errorf("%q: accepted is %v, and jcs gives %q, %v", text, accepted, want, err)
		}
		if got, ourErr := canonical(text); len(text) < 1000 && ((ourErr == nil) != (err == nil) || err == nil && !bytes.Equal(got, want)) {
			t.Errorf("%q: we give %q, %v, and jcs gives %q, %v", text, got, ourErr, want, err)
		}
	})
}

// Sorting would decode a long key again for each key that it passes.
func TestLongKeysAreLeftToJCS(t *testing.T) {
	text := []byte(`{"é` + strings.Repeat("x", 300) + `":0,"a":0}`)
	if s := (scanner{text: text}); s.sorted(0) != nil {
		t.Error("a long key was sorted")
	}
	if got, err := canonical(text); err != nil || !bytes.HasPrefix(got, []byte(`{"a":0,"é`)) {
		t.Errorf("got %.20s, %v", got, err)
	}
}
