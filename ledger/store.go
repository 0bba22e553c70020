package ledger

// A Store is the one writer of a ledger.
type Store struct {
	secret []byte
}
