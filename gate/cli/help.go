package cli

import (
	"fmt"
	"io"
	"os"
)

func init() { register(command{"help", "[COMMAND]", "show this list, or a command's flags", runHelp}) }

func runHelp(args []string) error {
	words, err := parse(newFlags("help"), args, 0, 1)
	if err != nil {
		return err
	}
	if len(words) == 0 {
		printHelp(os.Stdout)
		return nil
	}
	if c, ok := lookup(words[0]); ok {
		return c.run([]string{"--help"})
	}
	return unknownCommand(words[0])
}

func printHelp(w io.Writer) {
	fmt.Fprint(w, `daemonsudo: sudo for AI agents

usage: daemonsudo [--config F] -- CMD…   gate an MCP stdio server
       daemonsudo COMMAND [flags]

`)
	for _, c := range commands {
		fmt.Fprintf(w, "  %-11s %s\n", c.name, c.summary)
	}
	fmt.Fprint(w, "\nThe exit status is 0 for yes, 1 for no, and 2 if it could not be done.\n")
}
