//go:build linux

package bench

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/daemonsudo/daemonsudo/fuzz/internal/rig"
)

var (
	calls = flag.Int("calls", 20_000, "how many calls make the long ledger")
	peers []string
)

func init() {
	flag.Func("peer", "another gate's shell `command`, to which the server's command is added (repeatable)", func(command string) error {
		peers = append(peers, command)
		return nil
	})
}

const policy = "defaults: approve\nrules: {read_*: auto}\nredact: ['*.password']\n"

// BenchmarkTable prints a Markdown table. It fails on no figure.
func BenchmarkTable(b *testing.B) {
	g := rig.New(b, policy)
	var disk syscall.Statfs_t
	if rig.Check(b, syscall.Statfs(g.Home, &disk)); disk.Type == 0x01021994 {
		b.Fatal("the scratch folder is a tmpfs, where fsync is free; set TMPDIR to a folder on a disk")
	}
	load, _ := os.ReadFile("/proc/loadavg")
	fmt.Printf("\n%s, %d cores, load %.4s\n\n", runtime.Version(), runtime.NumCPU(), load)
	row("measure", "must reach", "found")
	row("---", "---", "---")
	latency(g)
	pending(rig.New(b, policy))
	longLedger(rig.New(b, policy))
	fmt.Println()
}

func row(measure, bound, format string, values ...any) {
	fmt.Printf("| %-58s | %-20s | %s |\n", measure, bound, fmt.Sprintf(format, values...))
}

func server(g *rig.Gate) []string { return []string{rig.Toy(g.T), g.NewLog()} }

func door(g *rig.Gate) *line {
	return connect(g, g.Command(append([]string{"--config", g.Config, "--"}, server(g)...)...))
}

// systemDoor has a daemon that runs as nobody.
func systemDoor(t testing.TB) *line {
	const nobody = 65534
	bin := rig.Shared(t, rig.Binary(t))
	keeper, agent := rig.New(t, policy+"people: {human: {uid: 65533}}"), rig.New(t, "")
	socket := filepath.Join(keeper.Dir, "gate.sock")
	for _, path := range []string{keeper.Home, keeper.Dir, filepath.Dir(keeper.DB), keeper.Config} {
		rig.Check(t, os.Chown(path, nobody, nobody))
	}
	keeper.Bin = bin
	keeper.Env = append(keeper.Env, "DAEMONSUDO_SOCKET="+socket, "DAEMONSUDO_DB="+keeper.DB)
	keeper.Adjust = func(cmd *exec.Cmd) {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	keeper.Serve("--system", "--config", keeper.Config, "--socket", socket)
	agent.Env = append(agent.Env, "DAEMONSUDO_SOCKET="+socket)
	return connect(agent, agent.Command(append([]string{"--"}, server(agent)...)...))
}

// syncs returns two ways to make 1 KiB durable: at the end of a file, and over
// blocks that the file has already, which is cheaper.
func syncs(g *rig.Gate) (appending, overwriting func()) {
	f, err := os.Create(filepath.Join(g.Home, "bare"))
	rig.Check(g.T, err)
	g.T.Cleanup(func() { f.Close() })
	record := make([]byte, 1<<10)
	appending = func() {
		_, err := f.Write(record)
		rig.Check(g.T, err)
		rig.Check(g.T, f.Sync())
	}
	return appending, func() {
		_, err := f.WriteAt(record, 0)
		rig.Check(g.T, err)
		rig.Check(g.T, syscall.Fdatasync(int(f.Fd())))
	}
}

func latency(g *rig.Gate) {
	toy := server(g)
	direct, gated := connect(g, g.Program(toy[0], toy[1:]...)), door(g)
	var names []string
	var others []*line
	if os.Geteuid() == 0 {
		names, others = append(names, "system mode"), append(others, systemDoor(g.T))
	}
	for i, command := range peers {
		pg := rig.New(g.T, policy)
		l := connect(pg, pg.Program("sh", append([]string{"-c", "exec " + command + ` "$@"`, "sh"}, server(pg)...)...))
		names, others = append(names, fmt.Sprint("peer ", i+1)), append(others, l)
	}
	appending, overwriting := syncs(g)
	small, large := []func(){appending, overwriting, direct.call, gated.call}, []func(){direct.callLarge, gated.callLarge}
	for _, l := range others {
		small, large = append(small, l.call), append(large, l.callLarge)
	}

	stolen := watchSteal(g.T)
	t := inTurns(250, 0, small...)
	row("processor time that the host withheld during these calls", "", "%.1f%%", stolen())
	fsync, bare, ours := t[0], t[2], t[3]
	for i, name := range []string{"bare append and fsync", "bare overwrite and fdatasync", "a call on a direct connection"} {
		row(name, "", "%.3f ms, 99th percentile %.3f ms", t[i].median(), t[i].p99())
	}
	added := ours.median() - bare.median()
	row("added to an `auto` call, median", "fsync + 0.30 ms", "%.3f ms = fsync %+.3f ms", added, added-fsync.median())
	row("the same, 99th percentile", "2 ms", "%.3f ms", ours.p99()-bare.p99())
	row("door, resident at most", "16 MiB", "%.1f MiB", rig.Memory(gated.PID, "VmHWM"))
	for i, other := range t[4:] {
		bound := map[string]string{"system mode": "110% of user mode"}[names[i]]
		row(names[i]+": added to a call", bound, "%.3f ms (%.0f%%), 99th percentile %.3f ms; %.1f MiB", other.median()-bare.median(),
			100*(other.median()-bare.median())/added, other.p99()-bare.p99(), rig.Memory(others[i].PID, "VmHWM"))
	}

	// The door hashes a result after it has relayed it, during the rest.
	t = inTurns(3, 50*time.Millisecond, large...)
	row("added to a 1 MiB result, median", "3 ms", "%.2f ms; the door at most %.1f MiB", t[1].median()-t[0].median(), rig.Memory(gated.PID, "VmHWM"))
	for i, other := range t[2:] {
		row(names[i]+": added to a 1 MiB result", "", "%.2f ms", other.median()-t[0].median())
	}

	var decisions times
	for range 100 {
		gated.send("write_x", smallArgs)
		link := gated.Link()
		decisions = append(decisions, timed(func() {
			go rig.Post(link, "approve")
			gated.receive("ran write_x")
		}))
	}
	slices.Sort(decisions)
	row("from a yes on the page to the server's answer, median", "10 ms", "%.2f ms", decisions.median())
}

func pending(g *rig.Gate) {
	l := door(g)
	for range 1000 {
		l.send("write_x", smallArgs)
	}
	g.WaitPending(1000)
	row("daemon with 1,000 pending calls, resident at most", "64 MiB", "%.1f MiB", rig.Memory(g.Status().PID, "VmHWM"))
	l.Kill()
	g.Must("stop")
}

// longLedger fills g's ledger through eight doors, and compares it with a new one.
func longLedger(g *rig.Gate) {
	const parts = 10
	var doors []*line
	for range 8 {
		doors = append(doors, door(g))
	}
	each := max(*calls/parts/len(doors), 1)
	total := each * parts * len(doors)
	var ms float64
	var resident []string
	for range parts {
		ms += timed(func() {
			var all sync.WaitGroup
			for _, l := range doors {
				all.Go(func() { l.flood(each) })
			}
			all.Wait()
		})
		resident = append(resident, fmt.Sprintf("%.0f", rig.Memory(g.Status().PID, "VmRSS")))
	}
	row("8 doors, 16 calls in flight each", "5,000 calls/s", "%.0f calls/s", float64(total)/ms*1000)
	row(fmt.Sprintf("daemon after each tenth of %d calls", total), "48 MiB, flat", "%s MiB", strings.Join(resident, " "))

	t := inTurns(100, 0, door(rig.New(g.T, policy)).call, door(g).call)
	row("a call on that ledger, beside one on a new ledger", "110%", "%.0f%%", 100*t[1].median()/t[0].median())
	g.Must("stop")

	rate, bare, peak := verify(g)
	row("`verify`, as a share of bare ed25519 on all cores", "75%", "%.0f%% (%.0f of %.0f a second)", 100*rate/bare, rate, bare)
	row("`verify`, resident at most", "64 MiB", "%.1f MiB", peak)
}

// watchSteal returns a function that gives the percentage of the time since
// in which a virtual machine's host ran others on its cores.
func watchSteal(t testing.TB) func() float64 {
	ticks := func() (all, stolen float64) {
		stat, err := os.ReadFile("/proc/stat")
		rig.Check(t, err)
		for _, field := range strings.Fields(string(stat))[1:9] { // steal is the last of them
			stolen, err = strconv.ParseFloat(field, 64)
			rig.Check(t, err)
			all += stolen
		}
		return all, stolen
	}
	allBefore, stolenBefore := ticks()
	return func() float64 {
		all, stolen := ticks()
		return 100 * (stolen - stolenBefore) / (all - allBefore)
	}
}
