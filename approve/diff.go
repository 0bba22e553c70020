package approve

import (
	"fmt"
	"strings"
)

// maxDiffCells bounds the table that aligns two texts. Past it, the lines
// between their common start and end are shown as all removed and all added.
const maxDiffCells = 1 << 18

// changeLines returns a line diff of two texts, with every line of both.
func changeLines(path, before, after string) []Line {
	a, b := rows(before), rows(after)
	start, end := 0, 0
	for start < min(len(a), len(b)) && a[start] == b[start] {
		start++
	}
	for start+end < min(len(a), len(b)) && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	lines := appendRows([]Line{{Kind: Block, Label: path}}, Context, a[:start])
	lines = appendAligned(lines, a[start:len(a)-end], b[start:len(b)-end])
	lines = appendRows(lines, Context, a[len(a)-end:])

	count := map[Kind]int{}
	for _, l := range lines {
		count[l.Kind]++
	}
	lines[0].Text = fmt.Sprintf("%d removed, %d added", count[Removed], count[Added])
	return lines
}

func rows(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, "\n")
}

// appendAligned walks a and b along their longest common subsequence.
func appendAligned(lines []Line, a, b []string) []Line {
	i, j := 0, 0
	if len(a)*len(b) <= maxDiffCells {
		// common[i*width+j] is the length of that subsequence for a[i:] and b[j:].
		width := len(b) + 1
		common := make([]int32, (len(a)+1)*width)
		for i := len(a) - 1; i >= 0; i-- {
			for j := len(b) - 1; j >= 0; j-- {
				if at := i*width + j; a[i] == b[j] {
					common[at] = common[at+width+1] + 1
				} else {
					common[at] = max(common[at+width], common[at+1])
				}
			}
		}
		for i < len(a) && j < len(b) {
			switch at := i*width + j; {
			case a[i] == b[j]:
				lines = appendRows(lines, Context, a[i:i+1])
				i, j = i+1, j+1
			case common[at+width] >= common[at+1]:
				lines = appendRows(lines, Removed, a[i:i+1])
				i++
			default:
				lines = appendRows(lines, Added, b[j:j+1])
				j++
			}
		}
	}
	return appendRows(appendRows(lines, Removed, a[i:]), Added, b[j:])
}
