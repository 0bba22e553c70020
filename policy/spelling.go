package policy

import "strings"

// Nearest returns the valid word that word is most likely a slip for, or ""
// if none is close.
func Nearest(word string, valid []string) string {
	word = strings.ToLower(word)
	best, least := "", 1+min(max(len(word)/3, 1), 3)
	for _, candidate := range valid {
		if len(word) >= len(candidate)+least {
			continue
		}
		if d := editDistance(word, strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	if best == "" && len(word) >= 3 {
		for _, candidate := range valid {
			if len(candidate) >= 3 && (strings.HasPrefix(candidate, word) || strings.HasPrefix(word, candidate) && len(word) <= 24) {
				return candidate
			}
		}
	}
	return best
}

// editDistance counts the insertions, deletions, changes and swaps of
// neighbours that turn a into b.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					d[i][j] = min(d[i][j], 1+d[i-2][j-2])
				}
			}
		}
	}
	return d[len(a)][len(b)]
}
