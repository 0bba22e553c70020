// Dump lets the peer test, which cannot import an internal package, see what
// the parser reads. It takes a JSON list of texts on standard input, and prints
// the list of their trees, with null for each text that is refused.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/daemonsudo/daemonsudo/policy/internal/yaml"
)

func main() {
	var texts []string
	if err := json.NewDecoder(os.Stdin).Decode(&texts); err != nil {
		log.Fatal(err)
	}
	trees := make([]*yaml.Node, len(texts))
	for i, text := range texts {
		trees[i], _ = yaml.Parse([]byte(text))
	}
	if err := json.NewEncoder(os.Stdout).Encode(trees); err != nil {
		log.Fatal(err)
	}
}
