//go:build postgres

package postgres_test

import (
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

const (
	largeText = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 10000) i)"
	document  = "CREATE TABLE doc (id int PRIMARY KEY, n int, body text); INSERT INTO doc VALUES (1, 0, " + largeText + ");"
)

func TestFullIsAskedForOnlyByATargetThatNeedsIt(t *testing.T) {
	for why, target := range map[string]string{
		"target lake cannot merge":   "{name: lake, url: 'delta://lake', tables: [public.doc]}",
		"target half is a shard, to": "{name: half, url: 'bolt://half', partition: 0/2}",
	} {
		t.Run(why, func(t *testing.T) {
			r := newRig(t, document+"CREATE TABLE small (id int PRIMARY KEY, v varchar(9))")
			r.start(r.config("") + "  - " + target)
			problem := r.table("public.doc", "refused")
			check.Contains(t, problem, `"body" can hold a large value`, why)
			check.Equal(t, r.table("public.small", "live"), "")
			_, statement, _ := strings.Cut(problem, "Run: ")
			r.sql(statement)
			r.same("doc")
			r.sql("UPDATE doc SET n = 1; UPDATE doc SET id = 2")
			r.same("doc")

			r.sql("CREATE TABLE next (LIKE doc INCLUDING ALL); INSERT INTO next TABLE doc; DROP TABLE doc; ALTER TABLE next RENAME TO doc")
			check.Error(t, r.wait(false), `"body" can hold a large value`)
			r.sql("UPDATE doc SET n = 2")
			r.sql(statement)
			r.same("doc")
		})
	}
}

func TestStoreThatCannotMergeHaltsRatherThanLoseALargeValue(t *testing.T) {
	r := newRig(t, "CREATE TABLE doc (id int PRIMARY KEY, n int)")
	r.start(r.config("") + "  - {name: lake, url: 'delta://lake', tables: [public.doc]}")
	r.same("doc")
	r.sql("ALTER TABLE doc ADD body text; INSERT INTO doc VALUES (1, 0, " + largeText + ")")
	check.Eventually(t, patience, "a warning", func() bool { return strings.Contains(r.table("public.doc", "live"), "REPLICA IDENTITY FULL") })
	r.sql("UPDATE doc SET n = 1")
	check.Error(t, r.wait(false), "target lake halted", "leaves out a large value", "REPLICA IDENTITY FULL")
	r.sql("ALTER TABLE doc REPLICA IDENTITY FULL")
	r.act(pb.Action_ACTION_RESEED, "lake")
	r.same("doc")
}

// digests compares values too large to sort as text.
const digests = "(SELECT id, n, md5(body) FROM t)"

func TestRowOf64MiBReachesAPostgresTarget(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, n int, body text); INSERT INTO t VALUES (1, 0, repeat('copied', 3 << 20))")
	r.start(r.config(""))
	r.same(digests)
	r.sql("INSERT INTO t VALUES (2, 0, repeat('é', 32 << 20)), (3, 0, 'small'); UPDATE t SET n = 1; UPDATE t SET id = 4 WHERE id = 2")
	r.same(digests)
	r.sql("DELETE FROM t WHERE id = 4")
	r.copySQL("DELETE FROM t")
	r.act(pb.Action_ACTION_RESEED, "copy")
	r.same(digests)
	check.Equal(t, r.copySQL("SELECT count(*) FROM logplayer.pieces"), "0")
}

func TestRowOverAnEntryIsNamedForAnotherStoreAndCostsNoOtherRow(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, n int, body text); INSERT INTO t SELECT generate_series(1, 10)")
	r.start(r.config("") + "  - {name: kv, url: bolt://kv}")
	r.same(digests)
	r.sql("INSERT INTO t VALUES (11, 0, repeat('x', 17 << 20)); INSERT INTO t SELECT generate_series(12, 100); UPDATE t SET n = 1")
	for _, cause := range []string{"was left out", "its copy left out"} {
		r.delivered()
		r.sameNow(digests)
		check.Contains(t, r.table("public.t", "diverged"), cause, "the row with id = 11", "16 MiB", "and not kv")
		check.Equal(t, r.records("kv"), 99)
		r.act(pb.Action_ACTION_RECOPY, "shop")
	}
	r.sql("UPDATE t SET body = '' WHERE id = 11")
	r.act(pb.Action_ACTION_RECOPY, "shop")
	r.same("t")
	r.sameInShard("kv")
}
