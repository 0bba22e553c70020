// Package telemetry sends the opt-in weekly ping. The ping is one POST of
//
//	{"version":"…","anon_id":"…"}
//
// to the address in gate.yaml; there is no built-in one. The id is random and
// stands for nothing. It is kept, with the time of the last ping, in the file
// gate.telemetry in the state folder.
package telemetry

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	interval     = 7 * 24 * time.Hour
	requestLimit = 5 * time.Second
)

// Ping posts to url unless that is empty or a ping was tried within the last
// week. It may take five seconds, and says nothing of a failure.
func Ping(ctx context.Context, stateDir, url, version string) {
	if url == "" {
		return
	}
	id, due := claim(filepath.Join(stateDir, "gate.telemetry"))
	if !due {
		return
	}
	body, _ := json.Marshal(struct {
		Version string `json:"version"`
		ID      string `json:"anon_id"`
	}{version, id})
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return
	}
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	// A bare round trip follows no redirect to an address that nobody chose.
	if response, err := http.DefaultTransport.RoundTrip(request); err == nil {
		response.Body.Close()
	}
}

var mu sync.Mutex // doors that start together each bring a policy

// claim reports whether a ping is due, and if so notes it as sent. Where that
// cannot be noted none is due, or every start would send one.
func claim(path string) (id string, due bool) {
	mu.Lock()
	defer mu.Unlock()
	var state struct {
		ID   string    `json:"anon_id"`
		Last time.Time `json:"last_ping"`
	}
	if text, err := os.ReadFile(path); err != nil || json.Unmarshal(text, &state) != nil || state.ID == "" {
		var random [16]byte
		rand.Read(random[:])
		state.ID = hex.EncodeToString(random[:])
	}
	if time.Since(state.Last) < interval {
		return "", false
	}
	state.Last = time.Now().UTC()
	text, _ := json.Marshal(state)
	return state.ID, os.WriteFile(path, text, 0o600) == nil
}
