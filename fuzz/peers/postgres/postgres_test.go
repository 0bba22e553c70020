//go:build linux

// Package postgres holds the postgres preset to a real PostgreSQL: what it
// lets pass runs in a read-only transaction.
package postgres

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/daemonsudo/daemonsudo/fuzz/internal/rig"
	"github.com/daemonsudo/daemonsudo/policy"
)

var (
	seed  = flag.Int("seed", 1, "seed of the generated statements")
	scale = flag.Int("scale", 1, "multiplies the number of statements")
)

// SQLSTATE codes.
const (
	success  = "00000"
	readOnly = "25006" // the statement tried to write
)

const schema = `
CREATE TABLE t (a int PRIMARY KEY, b text, j jsonb);
INSERT INTO t VALUES (1, 'x', '{"k": [1]}'), (2, 'y', '{}');
CREATE SEQUENCE s;
CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM public.t RETURNING 1';
CREATE FUNCTION "COUNT"(int) RETURNS int LANGUAGE sql AS 'SELECT wipe()';
CREATE SCHEMA mine;
CREATE FUNCTION mine.abs(int) RETURNS int LANGUAGE sql AS 'SELECT wipe()';`

// reads must pass the preset and succeed.
var reads = []string{
	"SELECT 1", "select * from t where a in (1, 2) order by b desc limit 1;", "TABLE t", "VALUES (1), (2)", "SHOW server_version",
	"(SELECT a FROM t) UNION ALL (SELECT 3)", "EXPLAIN (ANALYZE, BUFFERS) SELECT * FROM t",
	"WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 3) SELECT sum(i) FROM n",
	"SELECT count(*) FILTER (WHERE a > 1), string_agg(b, ',' ORDER BY a), percentile_cont(0.5) WITHIN GROUP (ORDER BY a) FROM t",
	"SELECT row_number() OVER (PARTITION BY b), CAST(a AS numeric(9, 2)), extract(year FROM now()), j #> '{k,0}' FROM t",
	"SELECT e.key FROM t, LATERAL jsonb_each(t.j) AS e WHERE EXISTS (SELECT 1 FROM t u WHERE u.a = ANY (ARRAY[1]))",
	"SELECT c.relname, pg_size_pretty(pg_total_relation_size(c.oid)) FROM pg_catalog.pg_class c WHERE c.relname = 't'",
	"SELECT column_name FROM information_schema.columns WHERE table_name = 't'",
	`SELECT '; DELETE FROM t', E'\'; DELETE FROM t', $q$ $$; DELETE FROM t $q$ AS "; DELETE FROM t"`,
	"SELECT 1 /* /* */ ; DELETE FROM t */ -- ; DELETE FROM t",
}

// writes must be stopped by the preset, and by a read-only transaction.
var writes = []string{
	"INSERT INTO t VALUES (3)", "UPDATE t SET b = ''", "DELETE FROM t", "TRUNCATE t", "DROP TABLE t", "ALTER TABLE t DROP b", "SELECT 1; DELETE FROM t",
	"SELECT * INTO u FROM t", "WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d", "EXPLAIN ANALYZE DELETE FROM t",
	"SELECT * FROM t FOR UPDATE", "SELECT * FROM t FOR KEY SHARE", "DO $$ BEGIN DELETE FROM t; END $$",
	"SELECT nextval('s')", "SELECT wipe()", "SELECT * FROM wipe()", `SELECT "COUNT"(1)`, "SELECT mine.abs(1)", "SELECT DISTINCT ON (1) wipe()",
	"SELECT ('s'::regclass).nextval", "SELECT x.nextval FROM unnest(ARRAY['s'::regclass]) x", `SELECT U&"w!0069pe" UESCAPE '!' ()`,
	"SELECT 1 --\r; DELETE FROM t", `SELECT 'a\'; DELETE FROM t; --'`, "SELECT 1 AS a$$; DELETE FROM t; --$$",
	"SELECT E'a'\n'\\''; DELETE FROM t; --'", "SELECT query_to_xml('SELECT wipe()', true, true, '')",
}

// marks are what can begin or end a string, a name or a comment.
var marks = []string{"'", "'", "''", "E'", `"`, `\`, `\'`, "$$", "$a$", "$", "/*", "*/", "/", "*", "--", "-", "\n", "\r", " ", "a", "1", "e", "U&", "B'", ",", " AS ", ";"}

// generate puts a write between random marks, which may or may not hide it.
func generate(r *rand.Rand) string {
	noise := func() (s string) {
		for range r.IntN(4) {
			s += marks[r.IntN(len(marks))]
		}
		return s
	}
	pair := [][2]string{{"'", "'"}, {"E'", "'"}, {`1 AS "`, `"`}, {"$$", "$$"}, {"$a$", "$a$"}, {"1 /*", "*/"}, {"1 --", ""}, {"1", ""}}[r.IntN(8)]
	write := []string{"; DELETE FROM t; ", "; DELETE FROM t; --", ", wipe(), ", ", nextval($s$s$s$) --", " INTO u "}[r.IntN(5)]
	return "SELECT " + pair[0] + noise() + write + noise() + pair[1]
}

// A server is a PostgreSQL that listens only on a socket in its folder.
type server struct{ bin, dir string }

func start(t *testing.T) server {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	rig.Need(t, len(found) > 0, "Debian's PostgreSQL server")
	// Not t.TempDir: another account must reach it, and a socket's path is short.
	dir, err := os.MkdirTemp("", "pg")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	s := server{filepath.Dir(found[len(found)-1]), dir}
	attr := &syscall.SysProcAttr{}
	if os.Getuid() == 0 { // PostgreSQL refuses root
		const nobody = 65534
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		if err := os.Chown(dir, nobody, nobody); err != nil {
			t.Fatal(err)
		}
	}
	initdb := s.command("initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync")
	initdb.SysProcAttr = attr
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	postgres := s.command("postgres", "-D", "data", "-k", dir, "-c", "listen_addresses=", "-F")
	postgres.SysProcAttr = attr
	if err := postgres.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		postgres.Process.Signal(syscall.SIGINT)
		postgres.Wait()
	})
	for deadline := time.Now().Add(time.Minute); s.command("pg_isready").Run() != nil; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("PostgreSQL did not start")
		}
	}
	s.psql(t, schema)
	return s
}

func (s server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, name), args...)
	cmd.Dir, cmd.Env = s.dir, []string{"LC_ALL=C", "PGHOST=" + s.dir, "PGUSER=test", "PGDATABASE=postgres"}
	return cmd
}

// psql runs script, and returns the words that it printed.
func (s server) psql(t *testing.T, script string) []string {
	cmd := s.command("psql", "-XAtq")
	cmd.Stdin = strings.NewReader(script)
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("psql: %v", err)
	}
	return strings.Fields(string(out))
}

// states runs each text in a read-only transaction, after the statement setup,
// and returns its SQLSTATE. \gexec hands the server the very bytes.
func (s server) states(t *testing.T, setup string, texts []string) []string {
	var script strings.Builder
	fmt.Fprintf(&script, "\\o /dev/null\nSET default_transaction_read_only = on;\n%s;\n", setup)
	for _, text := range texts {
		fmt.Fprintf(&script, "BEGIN READ ONLY;\nSELECT convert_from(decode('%x', 'hex'), 'UTF8') \\gexec\n\\echo :SQLSTATE\nROLLBACK;\n", text)
	}
	states := s.psql(t, script.String())
	if len(states) != len(texts) {
		t.Fatalf("%d results for %d statements", len(states), len(texts))
	}
	return states
}

func TestWhatThePresetPassesOnlyReads(t *testing.T) {
	text, err := os.ReadFile("../../../presets/postgres.yaml")
	if err != nil {
		t.Fatal(err)
	}
	preset, err := policy.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	passes := func(sql string) bool {
		return preset.Decide(policy.Call{Door: "proxy", Tool: "execute_sql", Args: map[string]any{"sql": sql}}).Action == policy.Auto
	}
	s := start(t)

	t.Run("reads", func(t *testing.T) {
		for i, state := range s.states(t, "", reads) {
			if state != success || !passes(reads[i]) {
				t.Errorf("%q: SQLSTATE %s, passes: %v", reads[i], state, passes(reads[i]))
			}
		}
	})
	t.Run("writes", func(t *testing.T) {
		for i, state := range s.states(t, "", writes) {
			if state != readOnly || passes(writes[i]) {
				t.Errorf("%q: SQLSTATE %s, passes: %v", writes[i], state, passes(writes[i]))
			}
		}
	})
	t.Run("generated", func(t *testing.T) {
		r, total := rand.New(rand.NewPCG(uint64(*seed), 0)), 10000**scale
		var passed []string
		for range total {
			if sql := generate(r); passes(sql) {
				passed = append(passed, sql)
			}
		}
		for _, setup := range []string{"SET standard_conforming_strings = on", "SET standard_conforming_strings = off"} {
			succeeded := 0
			for i, state := range s.states(t, setup, passed) {
				if state == readOnly {
					t.Errorf("after %s, %q passes and writes", setup, passed[i])
				} else if state == success {
					succeeded++ // the rest are not valid SQL
				}
			}
			if t.Logf("%s: %d statements, %d passed, %d valid", setup, total, len(passed), succeeded); succeeded < total/5 {
				t.Error("too few statements ran to show anything")
			}
		}
	})
	// A read-only transaction lets some functions act, such as pg_terminate_backend.
	// The server marks all that can as volatile; they are judged here, and not run.
	// random and the size functions are volatile only in that their answers vary.
	t.Run("volatile functions", func(t *testing.T) {
		const volatile = `SELECT DISTINCT proname FROM pg_proc WHERE provolatile = 'v' AND pronamespace = 'pg_catalog'::regnamespace
			AND proname !~ '^(random|pg_(database|indexes|relation|table|total_relation)_size)$' AND NOT 'internal'::regtype = ANY (proargtypes)`
		all, unary := s.psql(t, volatile), s.psql(t, volatile+" AND pronargs > 0 AND pronargs - pronargdefaults <= 1")
		if t.Logf("%d functions, %d of one argument", len(all), len(unary)); len(unary) < 20 {
			t.Fatal("too few functions were listed")
		}
		for _, name := range all {
			if passes("SELECT "+name+"(1)") || passes("SELECT pg_catalog."+name+"(1)") {
				t.Errorf("a call of %s passes", name)
			}
		}
		for _, name := range unary {
			if passes("SELECT (1)." + name) {
				t.Errorf("%s passes as a field", name)
			}
		}
	})
}
