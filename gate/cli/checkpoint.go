package cli

import "os"

func runCheckpoint(args []string) error {
	flags := newFlags("checkpoint")
	db := ledgerFlag(flags)
	if _, err := parse(flags, args, 0, 0); err != nil {
		return err
	}
	r, err := openLedger(*db)
	if err != nil {
		return err
	}
	defer r.Close()
	text, err := r.Checkpoint()
	if err != nil {
		return err
	}
	return writeLine(os.Stdout, []byte(inertLines(text)))
}
