package telemetry

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

func TestAtMostWeekly(t *testing.T) {
	pings := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		pings <- string(body)
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}))
	defer server.Close()

	for age, want := range map[time.Duration]int{-time.Hour: 0, interval - time.Hour: 0, interval + time.Hour: 1} {
		dir := t.TempDir()
		state := fmt.Sprintf(`{"anon_id":"kept","last_ping":%q}`, time.Now().Add(-age).Format(time.RFC3339))
		if err := os.WriteFile(filepath.Join(dir, "gate.telemetry"), []byte(state), 0o600); err != nil {
			t.Fatal(err)
		}
		var doors sync.WaitGroup
		for range 8 {
			doors.Go(func() { Ping(t.Context(), dir, server.URL, "1.2.3") })
		}
		doors.Wait()
		if len(pings) != want {
			t.Fatalf("%v after the last: %d pings, want %d", age, len(pings), want)
		}
		if want == 1 {
			if got := <-pings; got != `{"version":"1.2.3","anon_id":"kept"}` {
				t.Errorf("posted %s", got)
			}
		}
	}

	if Ping(t.Context(), filepath.Join(t.TempDir(), "missing"), server.URL, "1.2.3"); len(pings) != 0 {
		t.Error("a ping was sent that could not be noted")
	}
}
