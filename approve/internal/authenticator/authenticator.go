// Package authenticator is a passkey in software, for tests.
package authenticator

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/daemonsudo/daemonsudo/ledger"
)

// A Key is one credential.
type Key struct {
	ID, SPKI []byte
	Passkey  string // as under "people"
	private  ed25519.PrivateKey
}

// New makes a credential.
func New() *Key {
	public, private, _ := ed25519.GenerateKey(nil)
	k := &Key{ID: []byte(rand.Text()), private: private}
	k.SPKI, _ = x509.MarshalPKIXPublicKey(public)
	k.Passkey, _ = ledger.FormatPasskey(k.ID, k.SPKI)
	return k
}

// Sign signs challenge as a browser at origin would, with the user verified.
func (k *Key) Sign(origin string, challenge []byte) *ledger.Assertion {
	party := sha256.Sum256([]byte("localhost"))
	a := &ledger.Assertion{
		AuthenticatorData: append(party[:], 0b101, 0, 0, 0, 0),
		ClientDataJSON: fmt.Appendf(nil, `{"type":"webauthn.get","challenge":%q,"origin":%q}`,
			base64.RawURLEncoding.EncodeToString(challenge), origin),
	}
	client := sha256.Sum256(a.ClientDataJSON)
	a.Signature = ed25519.Sign(k.private, slices.Concat(a.AuthenticatorData, client[:]))
	return a
}
