//go:build postgres

package postgres_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/target/postgres"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

func examine(t *testing.T, url string) (span.Position, error) {
	return postgres.Examine(t.Context(), check.Must(pg.ParseURL(url)), mainLog)
}

func TestEmptyRemovesOnlyWhatWasWritten(t *testing.T) {
	r := newRig(t)
	r.sql(`CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES parent);
		CREATE TABLE own (id int REFERENCES parent); INSERT INTO own VALUES (NULL)`)
	parent, child := r.table("parent", "*id integer"), r.table("child", "id integer")
	for range 2 {
		r.apply(parent.put(1), child.put(1), put("kv", "k", "1"), put("dropped", "k", "1"))
		r.sql("DROP TABLE dropped")
		check.OK(t, r.open(r.url).Empty(t.Context(), mainLog, span.Move(spantest.At(r.at), span.Position{})))
		r.at = 0
		r.want("SELECT (SELECT count(*) FROM parent), (SELECT count(*) FROM child), (SELECT count(*) FROM kv), count(*) FROM own", "0|0|0|1")
		r.sql("ALTER TABLE own DROP CONSTRAINT IF EXISTS own_id_fkey")
	}
}

func TestEmptyWaitsForAnotherLog(t *testing.T) {
	r := newRig(t)
	r.sql("CREATE TABLE t (v int)")
	user := r.connect()
	pgtest.On(t, user, "BEGIN; LOCK t")
	wait := start(t.Context(), r.open(r.url), "other", r.next([]span.Mutation{r.table("t", "v integer").put(1)}))
	r.awaitBlocked(1)
	emptied := make(chan error)
	go func() { emptied <- r.store.Empty(t.Context(), mainLog, span.Move(span.Position{}, spantest.At(5))) }()
	r.awaitBlocked(2)
	pgtest.On(t, user, "COMMIT")
	check.OK(t, errors.Join(wait(), <-emptied))
	r.want("SELECT count(*) FROM t", "0")
	check.Equal(t, r.position("other"), span.Position{})
}

func rowsOf(t *testing.T, v *postgres.View, s source) (rows []string) {
	t.Helper()
	check.OK(t, v.Rows(t.Context(), s.Schema, func(row pg.Row) error {
		rows = append(rows, fmt.Sprintf("%s", row))
		return nil
	}))
	slices.Sort(rows)
	return rows
}

func TestAViewIsOnePosition(t *testing.T) {
	r := newRig(t)
	s, late, wider := r.table("t", "*id integer", "v text"), r.table("late", "id integer"), r.table("t", "*id integer", "t text")
	open := func() *postgres.View {
		v := check.Must(postgres.OpenView(t.Context(), check.Must(pg.ParseURL(r.url)), mainLog, []span.Schema{s.Schema, late.Schema}))
		t.Cleanup(v.Close)
		return v
	}
	empty := open()
	r.apply(s.put(1, "a"), s.put(2, "b"))
	v := open()
	r.apply(s.put(1, "changed"), s.delete(2), late.put(1))
	wait := start(t.Context(), r.store, mainLog, r.next([]span.Mutation{s.truncate()}))
	r.awaitBlocked(1)

	check.Equal(t, empty.Position(), span.Position{})
	check.Equal(t, rowsOf(t, empty, s), nil)
	check.Equal(t, v.Position(), spantest.At(1))
	check.Equal(t, rowsOf(t, v, wider), []string{"[1 ]", "[2 ]"})
	check.Equal(t, rowsOf(t, v, s), []string{"[1 a]", "[2 b]"})
	check.Equal(t, rowsOf(t, v, late), nil)
	v.Close()
	check.OK(t, wait())
}

func TestExamineNamesEachGrantThatIsNeeded(t *testing.T) {
	r := newRig(t)
	role := "Player " + r.sql("SELECT current_database()")
	r.sql("CREATE ROLE " + pg.Quote(role) + " LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	url := strings.Replace(r.url, "postgres@", strings.ReplaceAll(role, " ", "%20")+"@", 1)
	fix := func(grants ...string) {
		t.Helper()
		for _, grant := range grants {
			_, err := examine(t, url)
			check.Error(t, err, "run: ", grant)
			_, statement, _ := strings.Cut(err.Error(), "run: ")
			first, _, _ := strings.Cut(statement, "; or")
			r.sql(first)
		}
		check.Equal(t, check.Must(examine(t, url)).Index(), r.at)
	}
	superuser := r.store
	r.store = r.open(url)
	transient(t, r.try(nil), "may not write as a replica")
	fix("session_replication_role", "CREATE ON DATABASE", "CREATE ON SCHEMA public")
	r.want("SELECT to_regnamespace('logplayer')", "")
	r.apply(put("kv", "k", "1"))

	r.sql("DROP SCHEMA logplayer CASCADE")
	transient(t, r.try(nil), "logplayer")
	r.at = 0
	player := r.store
	r.store = superuser
	r.apply(put("shop.kv", "k", "1"))
	fix("USAGE ON SCHEMA logplayer", "CREATE ON SCHEMA logplayer", "SELECT, INSERT, UPDATE, DELETE ON ALL TABLES", "USAGE ON SCHEMA shop", "SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON shop.kv")
	r.store = player
	r.apply(span.Truncate("shop.kv"), put("shop.kv", "k", "2"))
	r.sql("REVOKE INSERT ON shop.kv FROM " + pg.Quote(role))
	transient(t, r.try([]span.Mutation{put("shop.kv", "k", "3")}), "permission denied")
}

// The samples never change: every later release must go on from them.
func TestGoesOnFromTheStoredSamples(t *testing.T) {
	for _, sample := range []string{"format-1.sql", "format-2.sql"} {
		t.Run(sample, func(t *testing.T) {
			r := newRig(t)
			pgtest.SQL(t, r.url, string(check.Must(os.ReadFile("testdata/"+sample))))
			r.at = 2
			check.Equal(t, r.position(mainLog), spantest.At(2))
			users := r.table("public.users", "*id integer", "name text")
			r.apply(users.put(2, "bob"), span.Add("counts", []byte("n"), 1))
			r.apply(users.delete(1))
			r.want("SELECT name, value FROM users, counts", "bob|6")
			r.apply(users.truncate(), users.put(3, "carol")) // its rows count as the log's own
			r.rejects("with a schema", span.Truncate("public.users"))
			check.OK(t, r.store.Empty(t.Context(), mainLog, span.Move(spantest.At(r.at), span.Position{})))
			r.want("SELECT 1 FROM users UNION ALL SELECT 1 FROM counts")

			r.sql("UPDATE logplayer.format SET version = 3")
			_, err := r.store.Position(t.Context(), mainLog)
			transient(t, err, `format "3"`)
			transient(t, r.try(nil), `format "3"`)
		})
	}
}
