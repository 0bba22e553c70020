package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/daemonsudo/daemonsudo/approve"
	"github.com/daemonsudo/daemonsudo/approve/web"
)

func runEnroll(args []string) error {
	words, err := parse(newFlags("enroll"), args, 1, 1)
	if err != nil {
		return err
	}
	name := words[0]
	if strings.TrimSpace(name) == "" || approve.Visible(name) != name {
		return errors.New("the name must be visible text on one line\nuse the name that receipts should carry, such as ops-1")
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), 10*time.Minute,
		refusal{errors.New("no passkey was made in 10 minutes")})
	defer cancel()
	passkey, err := web.Enroll(ctx, name, func(address string) {
		fmt.Fprintf(os.Stderr, "Open this page in the browser in which %s will approve:\n\n  %s\n\n", name, address)
	})
	if err != nil {
		return err
	}
	fmt.Fprint(os.Stderr, "Have the administrator add these lines to gate.yaml, then run \"daemonsudo reload\":\n\n")
	fmt.Printf("people:\n  %s:\n    passkey: %q\n", strconv.Quote(name), passkey)
	return nil
}
