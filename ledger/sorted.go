package ledger

import "slices"

// sorted returns the canonical form of the next value, provided that only its
// spaces and the order of its keys keep it from being canonical, and else nil.
// That holds for most arguments and results, and is quicker than jcs.Transform,
// to which FuzzCanonical keeps it equal.
func (s *scanner) sorted(depth int) []byte {
	s.skipSpace()
	defer s.skipSpace()
	start, end := s.pos, "]"
	object := s.take("{")
	if object {
		end = "}"
	} else if !s.take("[") {
		if !s.value(0) {
			return nil
		}
		return s.text[start:s.pos]
	}

	const longestKey = 256 // a comparison may decode both keys whole
	type item struct{ key, value []byte }
	var items []item
	for s.skipSpace(); !s.take(end); {
		if depth == 16 || len(items) > 0 && !s.take(",") { // each level copies all below it
			return nil
		}
		var next item
		if object {
			if next.key = s.sorted(depth + 1); next.key == nil || next.key[0] != '"' || len(next.key) > longestKey || !s.take(":") {
				return nil
			}
		}
		if next.value = s.sorted(depth + 1); next.value == nil {
			return nil
		}
		items = append(items, next)
	}
	order := func(a, b item) int { return compareKeys(a.key[1:len(a.key)-1], b.key[1:len(b.key)-1]) }
	if object {
		slices.SortFunc(items, order)
	}

	out := append(make([]byte, 0, s.pos-start), s.text[start])
	for i, it := range items {
		if i > 0 {
			if object && order(items[i-1], it) == 0 {
				return nil
			}
			out = append(out, ',')
		}
		if object {
			out = append(append(out, it.key...), ':')
		}
		out = append(out, it.value...)
	}
	return append(out, end...)
}

func (s *scanner) skipSpace() {
	for s.take(" ") || s.take("\n") || s.take("\t") || s.take("\r") {
	}
}
