package browser

import (
	"fmt"
	"testing"
	"time"

	"github.com/daemonsudo/daemonsudo/approve"
	"github.com/daemonsudo/daemonsudo/approve/web"
	"github.com/daemonsudo/daemonsudo/fuzz/internal/rig"
)

// This test runs the page in its own process, so that it needs no sudo.
func TestPasswordIsTypedMasked(t *testing.T) {
	for _, script := range []bool{true, false} {
		t.Run(fmt.Sprint("script=", script), func(t *testing.T) {
			b, queue := newTab(t, fmt.Sprintf(`{"javaScriptEnabled": %v}`, script)), approve.NewQueue()
			page, err := web.Start(web.Options{Queue: queue})
			rig.Check(t, err)
			defer page.Close()
			b.open(page.SignIn())

			const field = "[type=password]:enabled"
			ask := func(want string, answer func()) {
				t.Helper()
				c := approve.Card{ID: "1", Tool: "sudo_exec", Deadline: time.Now().Add(rig.Patience)}
				c.Args.UnmarshalJSON([]byte(`{"argv":["systemctl","restart","nginx"],"reason":"load the new certificate"}`))
				result := make(chan string)
				go func() {
					password, err := queue.AskPassword(t.Context(), c)
					result <- fmt.Sprintf("%s|%v", password, err)
				}()
				b.see(field)
				answer()
				if got := <-result; got != want {
					t.Fatalf("got %q, want %q", got, want)
				}
				b.run(`await page.locator(args[0]).waitFor({state: "detached"})`, field)
			}
			ask("jäd k+&=%|<nil>", func() {
				b.run(`await page.fill(args[0], "jäd k+&=%")`, field)
				b.see("button.yes:text('Give to sudo'):enabled")
				b.screenshot("password")
				b.press("Enter")
			})
			ask("|the person declined to give the sudo password", func() { b.click(".card:not([data-decision]) >> text=Decline") })

			if script {
				b.open("about:blank")
				rig.Eventually(t, "the closed page to stop attending", func() bool { return !queue.Attended() })
			}
		})
	}
}
