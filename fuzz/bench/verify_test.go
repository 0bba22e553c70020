//go:build linux

package bench

import (
	"crypto/ed25519"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/daemonsudo/daemonsudo/fuzz/internal/rig"
)

const turn = 500 * time.Millisecond

// verify returns how many receipts "verify" checks in a second, how many bare
// signatures all cores do, and the peak memory of "verify". The two take turns,
// so that a change in the machine's speed falls on both alike.
func verify(g *rig.Gate) (rate, bare, peak float64) {
	var p *rig.Process
	var bareMS, signatures float64
	ms := timed(func() { p = g.Start("verify") })
	for !p.Exited() {
		ms += timed(func() {
			p.Signal(syscall.SIGCONT)
			for end := time.Now().Add(turn); time.Now().Before(end) && !p.Exited(); time.Sleep(20 * time.Millisecond) {
				peak = max(peak, rig.Memory(p.PID, "VmHWM"))
			}
			p.Signal(syscall.SIGSTOP)
		})
		bareMS += timed(func() { signatures += bareSignatures() })
	}
	receipts, _ := strconv.ParseFloat(p.Stdout.Expect(`✓ (\d+) receipts verified`)[1], 64)
	return 1000 * receipts / ms, 1000 * signatures / bareMS, peak
}

// bareSignatures returns how many signatures on 1 KiB all cores check in one turn.
func bareSignatures() float64 {
	public, private, _ := ed25519.GenerateKey(nil)
	message := make([]byte, 1<<10)
	signature := ed25519.Sign(private, message)
	end := time.Now().Add(turn)
	var checked atomic.Int64
	var all sync.WaitGroup
	for range runtime.NumCPU() {
		all.Go(func() {
			var n int64
			for ; time.Now().Before(end); n++ {
				ed25519.Verify(public, message, signature)
			}
			checked.Add(n)
		})
	}
	all.Wait()
	return float64(checked.Load())
}
