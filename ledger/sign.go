package ledger

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

const algorithm = "ed25519:"

// A publicKey verifies receipts and checkpoints.
type publicKey [ed25519.PublicKeySize]byte

func (k publicKey) String() string { return algorithm + hex.EncodeToString(k[:]) }

func (k publicKey) kid() string {
	sum := sha256.Sum256(k[:])
	return hex.EncodeToString(sum[:8])
}

func parseKey(text string) (k publicKey, err error) {
	b, err := hex.DecodeString(strings.TrimPrefix(text, algorithm))
	if copy(k[:], b); err != nil || k.String() != text {
		return k, errors.New("a public key is \"ed25519:\" and 64 lower-case hex digits")
	}
	return k, nil
}

// signed reports whether sig, in its one spelling, is k's signature on message.
func (k publicKey) signed(message []byte, sig string) bool {
	digits, ok := strings.CutPrefix(sig, algorithm)
	b, err := hex.DecodeString(digits)
	return ok && err == nil && hex.EncodeToString(b) == digits && ed25519.Verify(k[:], message, b)
}

// A signer is the private key in use.
type signer struct {
	private ed25519.PrivateKey
	public  publicKey
	kid     string
}

func newSigner(private ed25519.PrivateKey) *signer {
	public := publicKey(private.Public().(ed25519.PublicKey))
	return &signer{private, public, public.kid()}
}

func (k *signer) sign(message []byte) string {
	return algorithm + hex.EncodeToString(ed25519.Sign(k.private, message))
}

// A link names a receipt, and with it all those before.
type link struct {
	seq  int64
	hash string
}

// seal makes r the receipt after prev, and returns it as it is stored.
func (k *signer) seal(r *Receipt, prev link) ([]byte, error) {
	r.Schema, r.Seq, r.PrevHash, r.Kid, r.Sig = schema, prev.seq+1, prev.hash, k.kid, ""
	unsigned, err := encode(r)
	if err != nil {
		return nil, err
	}
	// Only "tool" and "ts" sort after "sig", and no string holds a bare quote.
	at := bytes.LastIndex(unsigned, []byte(`,"tool":"`))
	return slices.Concat(unsigned[:at], []byte(`,"sig":"`+k.sign(unsigned)+`"`), unsigned[at:]), nil
}

// A Checkpoint is a signed statement of how far a chain had come.
type Checkpoint struct {
	ChainID     string `json:"chain_id"`
	Kid         string `json:"kid"`
	ReceiptHash string `json:"receipt_hash"`
	Seq         int64  `json:"seq"`
	Sig         string `json:"sig,omitempty"`
}

func (k *signer) checkpoint(chainID string, head link) string {
	c := Checkpoint{ChainID: chainID, Kid: k.kid, ReceiptHash: head.hash, Seq: head.seq}
	c.Sig = k.sign(mustEncode(c))
	return string(mustEncode(c))
}

// parseCheckpoint reads a stored checkpoint, which has one spelling.
func parseCheckpoint(text []byte) (c Checkpoint, err error) {
	if json.Unmarshal(text, &c) != nil || !bytes.Equal(mustEncode(c), text) {
		return c, errors.New("the head checkpoint is malformed")
	}
	return c, nil
}

func (c Checkpoint) signedBy(k publicKey) bool {
	sig := c.Sig
	c.Sig = ""
	return c.Kid == k.kid() && k.signed(mustEncode(c), sig)
}
