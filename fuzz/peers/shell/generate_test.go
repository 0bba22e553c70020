package shell

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// programs is how many stand-ins there are: p0, p1 and so on.
const programs = 24

// A generator writes shell lines. They hold no slash and no program but
// stand-ins, shells and wrappers, so that damaged ones are safe to run too.
type generator struct {
	*rand.Rand
	next int // numbers programs, functions and here-documents
}

func newGenerator(seed, line int) *generator {
	return &generator{Rand: rand.New(rand.NewPCG(uint64(seed), uint64(line)))}
}

// The forms of a line. Capitals in «» are filled in by fill.
var (
	lists = []string{"«C»", "«C»", "«C»", "«C»; «C»", "«C» && «C»", "«C» || «C»", "«C» | «C»", "«C»\n«C»", "«C» & wait", "«C» &&\n«C»", "! «S»", "«C» # «T» '\n«C»"}

	commands = []string{
		"( «L» )", "{ «L»; }", "{ «L»\n} >out", "if «L»; then «L»; else «L»; fi", "if «S»\nthen «S»\nelif «S»; then «S»; fi",
		"for v in «W» «W»; do «L»; done", "while «S»; do «L»; break; done", "until «S»; do «S»; break; done",
		"case «W» in a|«W») «L»;; (*) «L»;; esac", "case a in\na) «S»\nesac", "{ f«N»() { «L»; }; f«n»; }",
		"{ «S» <<E«N»\n«T» $(«S») '`«P»`' \\$(«T»)\nE«n»\n}", "{ cat <<'E«N»'\n«T» $(«T») '\nE«n»\n}", "{ cat <<-E«N» | sh\n\t«P» a\n\tE«n»\n}",
		"{ sh <<'E«N»'\n«P» a; «P»\nE«n»\n}", "sh -c «Q»", "bash -ec «Q» name", "dash -o nounset -c «Q»", "eval «Q»", "echo '«P» a; «P»' | sh", "printf '%s\\n' «P» | bash",
		"(trap «Q» EXIT)", "script -qc '«P» a' out", "flock lock -c «Q»", "v=«W»", "find . -maxdepth 0 -exec «P» {} \\; -exec «P» {} +", "echo a | xargs -I% «P» %",
		// bash only
		"[[ «W» == «W» || -n «W» ]]", "(( 1 + $(«P») 1 ))", "v=(a «W»)", "{ function f«N» { «S»; }; f«n»; }", "«P» <(«S»)", "bash <<<'«P» a'", "«S» |& «S»", "time { «S»; }",
	}

	simples = []string{"«P»", "«P» «W»", "«P» «W» «W»", "«P» \\\n «W»", "v=«W» «P»", ">out «P» «W»", "«P» 2>&1 «W»", "«R» «P» «W»", "«R» «R» «P»"}

	wrappers = []string{"env", "env -u V V=a", "nohup", "timeout 9", "timeout -s KILL --kill-after 1 9", "nice -n 1", "setsid -w", "stdbuf -oL", "xargs -n 1", "flock -s lock", "ionice -c 3"}

	plainWords = []string{"a", "-b", "«T»", "'«T»; «T»'", `"«T» | «T»"`, `\;`, `'$(«T»)'`, `"\$(«T»)"`, `"'"`, `'"'`, `\'`, "a#", "$v", `"${v}"`, "{}", "')'", "done", `$'\t'`, "$((1 << 2))"}

	words = []string{"$(«L»)", `"a $(«L»)"`, "`«P» a`", "\"`«P» \\`«P»\\``\"", "${u:-$(«S»)}", `"${u:-"$(«S»)"}"`, "$(( $(«P») + 1 ))", `"'$(«S»)'"`}
)

func (g *generator) pick(forms []string) string { return forms[g.IntN(len(forms))] }

// line returns a line in which no «T» stands where a command does. Those are
// all the program t, so a reader that finds t has raised a false alarm.
func (g *generator) line() string { return g.fill("«L»", 3) }

func (g *generator) fill(form string, depth int) string {
	var out strings.Builder
	number := 0
	for {
		text, rest, found := strings.Cut(form, "«")
		if out.WriteString(text); !found {
			return out.String()
		}
		var hole string
		hole, form, _ = strings.Cut(rest, "»")
		switch deep := depth > 0 && g.IntN(2) == 0; {
		case hole == "L":
			text = g.fill(g.pick(lists), depth)
		case hole == "C" && deep:
			text = g.fill(g.pick(commands), depth-1)
		case hole == "C", hole == "S":
			text = g.fill(g.pick(simples), depth-1)
		case hole == "W" && deep:
			text = g.fill(g.pick(words), depth-1)
		case hole == "W":
			text = g.fill(g.pick(plainWords), 0)
		case hole == "Q":
			text = "'" + strings.ReplaceAll(g.fill("«L»", depth), "'", `'\''`) + "'"
		case hole == "R":
			text = g.pick(wrappers)
		case hole == "T":
			text = "t"
		case hole == "P":
			g.next++
			text = fmt.Sprintf(g.pick([]string{"p%d", "p%d", "p%d", `"p"%d`, `\p%d`}), g.next%programs)
		case hole == "N":
			g.next++
			number = g.next
			fallthrough
		case hole == "n":
			text = fmt.Sprint(number)
		}
		out.WriteString(text)
	}
}

var shrapnel = []string{"'", `"`, "`", `\`, "\\\n", "\n", " ", "\t", "#", ";", "&", "|", "(", ")", "{", "}", "<", ">", "$", "${u:-", "$(", "$((", "))", "[", "]", "=", "!", "-", "$'", "<<", "\r"}

// damage inserts and removes a few bytes, to reach corners of the syntax that
// nobody thought of.
func (g *generator) damage(line string) string {
	for range 1 + g.IntN(3) {
		at := g.IntN(len(line) + 1)
		if g.IntN(3) > 0 || at == len(line) {
			line = line[:at] + g.pick(shrapnel) + line[at:]
		} else {
			line = line[:at] + line[at+1:]
		}
	}
	return line
}
