// Daemonsudo is sudo for AI agents: it holds risky tool calls for a person's
// yes and leaves a signed, hash-chained receipt of every call.
package main

import (
	_ "embed"
	"os"

	"github.com/daemonsudo/daemonsudo/gate/cli"
)

// A vendored build has no module hashes in its build info, so "version" takes
// them from here.
//
//go:embed go.sum
var goSum string

func main() {
	os.Exit(cli.Main(os.Args[1:], goSum))
}
