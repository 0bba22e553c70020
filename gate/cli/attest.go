package cli

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/daemonsudo/daemonsudo/approve"
	"github.com/daemonsudo/daemonsudo/ledger"
)

func runAttest(args []string) error {
	flags := newFlags("attest")
	db := ledgerFlag(flags)
	given := flags.String("salt", "", "the receipt's salt in `HEX`, as attest printed it for the ledger's owner")
	words, err := parse(flags, args, 1, 1)
	if err != nil {
		return err
	}
	salt := strings.ToLower(strings.TrimSpace(*given))
	if b, err := hex.DecodeString(salt); salt != "" && (err != nil || len(b) != 32) {
		return errors.New("--salt must be 64 hex digits")
	}
	reader, err := openLedger(*db)
	if err != nil {
		return err
	}
	defer reader.Close()
	row, err := findReceipt(reader, words[0])
	if err != nil {
		return err
	}
	r, err := row.Receipt()
	if err != nil {
		return err
	}
	if salt == "" && (r.ArgsSalted || r.RanArgsHash != "") {
		if salt, err = reader.Salt(r); err != nil && r.ArgsSalted {
			return err
		}
	}

	raw, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	// The parser's own message would quote the arguments, which may be secret.
	if raw = bytes.Trim(raw, "\ufeff \t\r\n"); !json.Valid(raw) || !utf8.Valid(raw) {
		return errors.New("standard input is not one JSON value in UTF-8\ngive the call's whole arguments, secrets included, such as {\"path\":\"a\"}")
	}
	call := approve.Visible(fmt.Sprintf("receipt #%d (%s, %s)", row.Seq, r.Tool, r.Decision))
	if err := r.Attest(raw, salt); err != nil {
		fmt.Printf("✗ these are not the arguments of %s: %v\n", call, err)
		return exitStatus(1)
	}
	var status error
	if r.Decision == ledger.Auto || r.Decision == ledger.Approved {
		fmt.Printf("✓ these are the arguments that %s authorised\n", call)
	} else {
		fmt.Printf("✗ these are the arguments of %s, which did not authorise them\n", call)
		status = exitStatus(1)
	}
	fmt.Println("  args_hash:", approve.Visible(r.ArgsHash))
	if r.ArgsSalted {
		fmt.Printf("  salt: %s\n  anyone can check it: SHA-256 of the salt, as text, and then the canonical arguments (RFC 8785)\n", salt)
	} else {
		fmt.Println("  no salt: anyone can check it as SHA-256 of the canonical arguments (RFC 8785)")
	}
	return status
}
