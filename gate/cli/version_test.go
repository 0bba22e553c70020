package cli

import (
	"runtime/debug"
	"slices"
	"testing"
)

func TestLinkedModulesGetTheirHashes(t *testing.T) {
	const sums = "a v1.0.0/go.mod h1:mod=\r\na v1.0.0 h1:a=\r\na v1.0.01 h1:later=\r\nb v2.0.0 h1:stale=\r\nc v3.0.0 h1:c=\r\n"
	got := linked([]*debug.Module{
		{Path: "a", Version: "v1.0.0"},
		{Path: "b", Version: "v2.0.0", Sum: "h1:built="},
		{Path: "c", Version: "v3.0.0", Replace: &debug.Module{Path: "../c", Version: "(devel)"}},
	}, sums)
	want := []module{{"a", "v1.0.0", "h1:a="}, {"b", "v2.0.0", "h1:built="}, {"../c", "(devel)", "(not in go.sum)"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
