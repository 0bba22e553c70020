package sql

import (
	"slices"
	"testing"
)

// FuzzPasswords checks that no statement hides in a password: with each one
// left out, the text has the same statements.
func FuzzPasswords(f *testing.F) {
	f.Add("CREATE ROLE r PASSWORD 'a;b'; DROP TABLE t; ALTER USER u PASSWORD $p$c$p$")
	f.Add(`ALTER ROLE r PASSWORD E'a\';'; SELECT 'password '; DELETE FROM t --'`)
	f.Add("DO $$ BEGIN CREATE USER u PASSWORD 'a'; END $$; SELECT 1")
	f.Fuzz(func(t *testing.T, text string) {
		shown, done := "", 0
		for _, span := range Passwords(text) {
			shown, done = shown+text[done:span[0]]+" ", span[1]
		}
		shown += text[done:]
		before, doubt := Classify(text)
		after, _ := Classify(shown)
		// The word "drop" in a DO block counts even inside a password.
		if doubt == "" && !slices.EqualFunc(before, after, func(a, b Class) bool { return (a == Read) == (b == Read) }) {
			t.Errorf("%v became %v in %q", before, after, shown)
		}
	})
}
