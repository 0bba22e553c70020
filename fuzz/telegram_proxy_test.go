package fuzz

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/daemonsudo/daemonsudo/fuzz/internal/rig"
)

// The Bot API has a name that only the proxy knows.
func TestTelegramThroughHTTPSProxy(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs SSL_CERT_FILE to be honoured")
	}
	const name = "bot-api.invalid"
	g, api := tgGate(t, "", tgOwner)
	g.SetPolicy(tgPolicy("https://"+name, "defaults: approve", tgOwner))

	public, private, err := ed25519.GenerateKey(nil)
	rig.Check(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	rig.Check(t, err)
	secure := httptest.NewUnstartedServer(api)
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
	secure.StartTLS()
	defer secure.Close()

	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != name+":443" {
			t.Errorf("the proxy was asked to %s %s", r.Method, r.Host)
			return
		}
		server, err := net.Dial("tcp", secure.Listener.Addr().String())
		if err != nil {
			return
		}
		defer server.Close()
		client, _, _ := http.NewResponseController(w).Hijack()
		io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go io.Copy(client, server)
		io.Copy(server, client)
	}))
	defer proxy.Close()

	g.Env = append(g.Env, "HTTPS_PROXY="+proxy.URL,
		"SSL_CERT_FILE="+g.Write("root.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))))
	c := g.Proxy() // which starts the daemon, with few of its variables
	defer g.Run("stop")
	id := c.Begin("write_x", `{}`)
	if api.Tap(api.Await(tgOwner, "write_x"), "Approve"); !c.Reply(id).OK() {
		t.Error("refused")
	}
}
