package fuzz

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/daemonsudo/daemonsudo/fuzz/internal/botapi"
	"github.com/daemonsudo/daemonsudo/fuzz/internal/rig"
)

// BenchmarkTelegramTap times a tap, from the stand-in through the daemon, the
// record and the server to the client, beside an auto call.
func BenchmarkTelegramTap(b *testing.B) {
	api := botapi.New(b, tgOwner)
	g := rig.New(b, tgPolicy(api.URL, "rules: {read_x: auto}", tgOwner))
	g.Env = append(g.Env, "BOT="+botapi.Token)
	c := g.Proxy()
	var taps, autos []time.Duration
	for i := 0; b.Loop(); i++ {
		tool := fmt.Sprintf("write_%d_", i)
		id := c.Begin(tool, `{}`)
		card := api.Await(tgOwner, tool)
		began := time.Now()
		if api.Post(tgOwner, card, card.Data("Approve")); !c.Reply(id).OK() {
			b.Fatal("refused")
		}
		taps = append(taps, time.Since(began))
		api.Await(tgOwner, tool, "receipt #")
		began = time.Now()
		c.Call("read_x", `{}`)
		autos = append(autos, time.Since(began))
	}
	slices.Sort(taps)
	slices.Sort(autos)
	tap, auto := taps[len(taps)/2].Seconds(), autos[len(autos)/2].Seconds()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(tap*1000, "median-ms")
	b.ReportMetric(tap/auto, "x-auto-call")
}
