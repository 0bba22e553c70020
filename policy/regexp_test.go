package policy

import (
	"math/rand/v2"
	"testing"
	"unicode"

	"github.com/daemonsudo/daemonsudo/policy/internal/yaml"
)

func TestNeedlesRuleOutNoMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	join := func(parts ...string) (text string) {
		for range random.IntN(8) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	ruledOut := 0
	for range 2000 {
		p := (&loader{}).pattern(&yaml.Node{}, join("k", "S", "ks", "(?i)", "|", "(k|sk)", "(S|)", "(?i:ſ)", "[Kk]", ".", "?", "+", "*", "{0,2}"))
		for i := 0; p != nil && i < 20; i++ {
			h := haystack{text: join("k", "K", "\u212a", "s", "S", "ſ", "x")}
			if !h.mayMatch(p) {
				if ruledOut++; p.MatchString(h.text) {
					t.Fatalf("%s matches %q, but its needles are %v", p, h.text, p.needles)
				}
			}
		}
	}
	if ruledOut == 0 {
		t.Error("no text was ruled out")
	}
}

func TestFoldCaseJoinsWhatAPatternDoes(t *testing.T) {
	for r := range rune(0x20000) {
		if other := unicode.SimpleFold(r); other != r && foldCase(string(r)) != foldCase(string(other)) {
			t.Errorf("%U and %U differ", r, other)
		}
	}
}
