package sql

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

var statements = map[Class][]string{
	Read: {
		"SELECT 1", "select 1;;", "\r\n(SeLeCt 1) UNION (SELECT 2)", "VALUES (1), (2)", "TABLE t", "SHOW search_path",
		"WITH RECURSIVE a(n) AS (SELECT 1), b AS NOT MATERIALIZED (SELECT 2) SELECT * FROM a, b",
		"EXPLAIN SELECT 1", "EXPLAIN ANALYZE VERBOSE SELECT 1", "EXPLAIN (ANALYZE, FORMAT 'json', COSTS off) (SELECT 1)",
		"SELECT 'a; DROP TABLE t', 'it''s', E'\\'; DROP TABLE t', 'a\\\\', '\\d'", `SELECT "drop", "a""; delete" FROM "update"`,
		"SELECT $$; DROP TABLE t$$, $a$ $$; $b$ $a$, $1", "SELECT 1 -- ; DROP TABLE t", "/* a /* b */ ; DROP TABLE t */ SELECT 1",
		"SELECT updated_at, t.delete, share FROM deleted t", "SELECT COUNT(*), pg_catalog.lower(a), coalesce(a, b)::numeric(9, 2) FROM t",
		"SELECT sum(a) FILTER (WHERE a IN (1)) OVER (PARTITION BY (b)) FROM t GROUP BY ROLLUP (a)", "SELECT CAST(a AS character varying(9)) FROM t",
		"SELECT * FROM generate_series(1, 3) AS g(n) JOIN pg_catalog.pg_class c USING (n)", "SELECT substring(a FROM 1 FOR 2), 1.5e-3, j #> '{a}' FROM t",
	},
	Write: {
		"INSERT INTO t VALUES (1)", "UPDATE t SET a = 1", "DELETE FROM t", "MERGE INTO t USING u ON true WHEN MATCHED THEN DELETE", "CREATE TABLE t ()",
		"COPY t TO PROGRAM 'x'", "CALL p()", "DO $$ BEGIN PERFORM 1; END $$", "SET role x", "BEGIN", "COMMIT", "VACUUM", "ANALYZE t", "EXECUTE p", "x", "(", "1", "EXPLAIN", `"select" 1`,
		"WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d", "WITH a AS (SELECT 1) UPDATE t SET a = 1", "SELECT * INTO u FROM t", "SELECT 1into u", "SELECT 1.into u", "SELECT 1e1into u",
		"EXPLAIN ANALYZE DELETE FROM t", "EXPLAIN (ANALYZE) INSERT INTO t SELECT 1", "EXPLAIN ANALYZE CREATE TABLE u AS SELECT 1", "EXPLAIN ANALYZE EXECUTE p",
		"SELECT * FROM t FOR UPDATE", "SELECT * FROM t FOR SHARE", "SELECT * FROM t FOR KEY SHARE",
		"SELECT nextval('s')", "SELECT pg_sleep /**/ (1)", `SELECT "nextval"('s')`, `SELECT "COUNT"(1)`, "SELECT mine.count(1)", "SELECT count(f(1))", "SELECT * FROM f()",
		"SELECT DISTINCT ON (a) f(a) FROM t", "SELECT over(1)", `SELECT "select"(1)`, "SELECT ran\u212a(1)",
		"SELECT ('s'::regclass).nextval", "SELECT p.pg_terminate_backend FROM abs(1) p", "SELECT pg_catalog.lo_unlink FROM abs(1) pg_catalog",
		"SELECT 1 AS recursive, t.with f(1)", "SELECT (1).with, t.as nextval('s')",
		"ALTER TABLE t ADD a int", "ALTER TABLE t ALTER a DROP NOT NULL", "ALTER TABLE t ALTER a DROP DEFAULT", "GRANT TRUNCATE ON t TO x",
		"CREATE TEMP TABLE t () ON COMMIT DROP", "INSERT INTO t VALUES ('DROP TABLE t')",
	},
	Destroy: {
		"DROP TABLE t", "drop/**/schema s cascade", "-- a\rDROP OWNED BY x", "TRUNCATE t", "ALTER TABLE t DROP COLUMN a", "ALTER TABLE t ADD b int, DROP a",
		"DO $x$ BEGIN EXECUTE 'drop table t'; END $x$", "DO 'BEGIN TRUNCATE t; END'", "SELECT 1 DROP TABLE t", "\ufeffDROP TABLE t",
	},
}

func TestClassify(t *testing.T) {
	for want, texts := range statements {
		for _, text := range texts {
			if got, doubt := Classify(text); !slices.Equal(got, []Class{want}) || doubt != "" {
				t.Errorf("%q: got %v (doubt %q), want %v", text, got, doubt, want)
			}
		}
	}
}

func TestClassifySplitsStatements(t *testing.T) {
	for text, want := range map[string]string{
		" ; -- a":                              "[]",
		"SELECT 1; COMMIT; DROP TABLE t":       "[read write destroy]",
		"SELECT a$$; DROP TABLE t; SELECT b$$": "[read destroy read]",
		`SELECT E'\\'; DROP TABLE t; --'`:      "[read destroy]",
		"SELECT 1 /*/ ' */; DROP TABLE t; --'": "[read destroy]",
		"SELECT '--'; DROP TABLE t":            "[read destroy]",
	} {
		if got, doubt := Classify(text); fmt.Sprint(got) != want || doubt != "" {
			t.Errorf("%q: got %v (doubt %q), want %v", text, got, doubt, want)
		}
	}
}

func TestClassifyDoubts(t *testing.T) {
	for _, text := range []string{
		"SELECT 'a", `SELECT "a`, "SELECT $a$ b $A$", "SELECT 1 /* /* */", `SELECT E'a\'`, `SELECT 'a\''; DROP TABLE t; --'`, "SELECT E'a'\n'\\''; DROP TABLE t; --'",
		"SELECT 1 /*! , f() */", "SELECT `a`", `SELECT 1 \gexec`, "SELECT 1\x00", `SELECT U&"nextv!0061l" UESCAPE '!' ('s')`,
	} {
		if got, doubt := Classify(text); doubt == "" {
			t.Errorf("%q raised no doubt: %v", text, got)
		}
	}
}

// FuzzClassify checks that no text hides a statement after it, and that text
// in a string is never taken for SQL.
func FuzzClassify(f *testing.F) {
	for _, texts := range statements {
		for _, text := range texts {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		alone, doubt := Classify(text)
		if got, _ := Classify(text + "\n;DROP TABLE t"); doubt == "" && !slices.Equal(got, append(alone, Destroy)) {
			t.Fatalf("alone %v, and before DROP %v", alone, got)
		}
		escaped := strings.NewReplacer(`\`, `\\`, "'", "''", "\x00", "").Replace(text)
		if got, doubt := Classify("SELECT E'" + escaped + "'"); doubt != "" || !slices.Equal(got, []Class{Read}) {
			t.Fatalf("in a string: %v (doubt %q)", got, doubt)
		}
	})
}
