package sudo

import (
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzOutput puts the password between any two texts, after so much filler that
// it may lie across the cut. The model gets bounded UTF-8 with no piece of it.
func FuzzOutput(f *testing.F) {
	f.Add("is ", "!\nafter", 0)
	f.Add("\xff\r\n", "", maxOutput-8)
	f.Add("MARKER\n", "MARKER", maxOutput-len(redactedLine))
	f.Fuzz(func(t *testing.T, before, after string, filler int) {
		const password = "~open sesame~"
		if strings.Contains(before+after, "~") || filler < 0 || filler > 2*maxOutput {
			t.Skip()
		}
		all := append(bytes.Repeat([]byte("x"), filler), before+password+after...)
		c := &capture{kept: all[:min(len(all), maxOutput+maxPassword)], total: int64(len(all))}
		text := c.text(maxOutput, []byte("MARKER"), nil, []byte(password))
		if strings.Contains(text, "~") || strings.Contains(text, "MARKER") || len(text) > maxOutput+100 || !utf8.ValidString(text) {
			t.Errorf("%d bytes, ending %q", len(text), text[max(0, len(text)-200):])
		}
	})
}
