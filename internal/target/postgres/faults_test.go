//go:build postgres

package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/target/postgres"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// start runs an Apply, and returns a function that waits for it.
func start(ctx context.Context, store *postgres.Store, log string, s span.Span) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- store.Apply(ctx, log, s) }()
	return func() error { return <-done }
}

// awaitBlocked waits until that many sessions wait for a lock.
func (r *rig) awaitBlocked(sessions int) {
	r.t.Helper()
	check.Eventually(r.t, time.Minute, "sessions wait for a lock", func() bool {
		return r.sql("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") == fmt.Sprint(sessions)
	})
}

func (r *rig) position(log string) span.Position {
	return check.Must(r.store.Position(r.t.Context(), log))
}

func TestPlayersRaceOnAnEmptyDatabase(t *testing.T) {
	for range 5 {
		r := newRig(t)
		s := r.next([]span.Mutation{r.table("new.t", "v integer").put(1)})
		var waits []func() error
		for _, log := range []string{"a", "a", "a", "b", "b", "c"} {
			waits = append(waits, start(t.Context(), r.open(r.url), log, s))
		}
		for _, wait := range waits {
			if err := wait(); !errors.Is(err, shard.ErrMoved) {
				check.OK(t, err)
			}
		}
		r.want("SELECT count(*) FROM new.t", "3")
	}
}

func TestAMisfitIsNotARejection(t *testing.T) {
	r := newRig(t)
	s := r.next([]span.Mutation{put("kv", "k", "1"), put("logplayer.positions", "k", "")})
	r.apply(put("kv", "k", "1"))
	check.Equal(t, r.store.Apply(t.Context(), mainLog, s), shard.ErrMoved)
}

func TestPositionAnswersDuringApply(t *testing.T) {
	r := newRig(t)
	check.Equal(t, r.position(mainLog), span.Position{})
	r.want("SELECT to_regnamespace('logplayer')", "")
	r.apply(put("kv", "k", "1"))
	other := r.connect()
	pgtest.On(t, other, "BEGIN; LOCK kv")
	wait := start(t.Context(), r.store, mainLog, r.next([]span.Mutation{put("kv", "k", "2")}))
	r.awaitBlocked(1)
	check.Equal(t, r.position(mainLog).Index(), 1)
	pgtest.On(t, other, "COMMIT")
	check.OK(t, wait())
	check.Equal(t, r.position(mainLog).Index(), 2)
}

// The frozen player is a connection with the store's own settings, which stops at some point of a transaction.
func TestAFrozenPlayerDoesNotHoldUpItsTwin(t *testing.T) {
	const lock = "UPDATE logplayer.positions SET position = position"
	for name, messages := range map[string][]pgproto3.FrontendMessage{
		"between statements": {&pgproto3.Query{String: "BEGIN; " + lock}},
		"in a pipeline":      {&pgproto3.Parse{Query: lock}, &pgproto3.Bind{}, &pgproto3.Execute{}},
		"in a COPY":          {&pgproto3.Query{String: "BEGIN; " + lock + "; COPY kv FROM STDIN"}, &pgproto3.CopyData{Data: []byte("k\t")}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.apply(put("kv", "k", "1"))
			url := r.url + "&idle_in_transaction_session_timeout=1s"
			r.store = r.open(url)
			frozen := check.Must(postgres.Connect(t.Context(), url))
			defer frozen.Conn().Close()
			for _, m := range messages {
				frozen.Frontend().Send(m)
			}
			check.OK(t, frozen.Frontend().Flush())
			holder := fmt.Sprint("SELECT count(*) FROM pg_locks WHERE locktype = 'transactionid' AND pid = ", frozen.PID())
			check.Eventually(t, time.Minute, "it holds the position", func() bool { return r.sql(holder) == "1" })
			check.Eventually(t, time.Minute, "the twin goes on", func() bool {
				err := r.try([]span.Mutation{put("kv", "k", "2")})
				if err != nil {
					transient(t, err, "holds a lock")
				}
				return err == nil
			})
			r.want("SELECT value FROM kv", "2")
		})
	}
}

func TestAUsersIdleSessionIsNotEnded(t *testing.T) {
	r := newRig(t)
	r.apply(put("kv", "k", "1"))
	r.store = r.open(r.url + "&idle_in_transaction_session_timeout=500ms")
	user := r.connect()
	pgtest.On(t, user, "BEGIN; LOCK logplayer.positions IN EXCLUSIVE MODE")
	transient(t, r.try([]span.Mutation{put("kv", "k", "2")}), "holds a lock")
	pgtest.On(t, user, "COMMIT")
}

func TestADeadlockIsTransient(t *testing.T) {
	r := newRig(t)
	r.apply(put("a", "k", "1"), put("b", "k", "1"), put("c", "k", "1"))
	first, other := r.connect(), r.connect()
	pgtest.On(t, first, "BEGIN; UPDATE b SET value = '0' WHERE key = 'k'")
	pgtest.On(t, other, "SET deadlock_timeout = '1h'")
	// The store is held at b until the other session waits for it, so the store's wait for c closes the cycle.
	pgtest.On(t, other, "BEGIN; UPDATE c SET value = '0'")
	entry := []span.Mutation{put("a", "k", "2"), put("b", "k", "2"), put("c", "k", "2")}
	wait := start(t.Context(), r.store, mainLog, r.next(entry))
	r.awaitBlocked(1)
	blocked := other.Exec(t.Context(), "UPDATE a SET value = '0'; COMMIT")
	r.awaitBlocked(2)
	pgtest.On(t, first, "COMMIT")
	transient(t, wait(), "deadlock")
	check.OK(t, blocked.Close())
	r.apply(entry...)
	r.want("SELECT a.value, b.value, c.value FROM a, b, c", "2|2|2")
}

func TestACommitSurvivesACrashOfTheServer(t *testing.T) {
	server := pgtest.Start(t, "synchronous_commit = off", "wal_writer_delay = 10s")
	r := rigAt(t, server.URL("postgres"))
	s := r.table("t", "v integer")
	for range 20 {
		r.apply(s.put(1))
	}
	pgtest.On(t, r.connect(), "BEGIN; LOCK t IN SHARE MODE")
	wait := start(t.Context(), r.store, mainLog, r.next([]span.Mutation{s.put(2)}))
	r.awaitBlocked(1)
	check.OK(t, server.Stop(t.Context(), pgserver.Immediate))
	transient(t, wait())
	_, err := r.store.Position(t.Context(), mainLog)
	transient(t, err, "cannot connect")

	check.OK(t, server.Start(t.Context()))
	check.Equal(t, r.position(mainLog).Index(), 20)
	r.apply(s.put(3))
	check.Equal(t, pgtest.SQL(t, r.url, "SELECT sum(v) FROM t"), "23")
}

func TestFailsOverToAPromotedStandby(t *testing.T) {
	primary := pgtest.Start(t)
	r := rigAt(t, primary.URL("postgres"))
	r.apply(put("kv", "k", "1"))
	standby := check.Must(primary.Standby(t.Context(), nil))
	t.Cleanup(func() { check.OK(t, standby.Remove()) })
	r.store = r.open(strings.Replace(r.url, "@", fmt.Sprintf("@127.0.0.1:%d,", standby.Port), 1))
	check.Equal(t, r.position(mainLog).Index(), 1)
	r.apply(put("kv", "k", "2"))

	check.OK(t, primary.Stop(t.Context(), pgserver.Fast)) // which sends the standby all that it has
	_, err := r.open(standby.URL("postgres")).Position(t.Context(), mainLog)
	transient(t, err, "standby or read-only")
	_, err = r.store.Position(t.Context(), mainLog)
	transient(t, err)

	pgtest.SQL(t, standby.URL("postgres"), "SELECT pg_promote()")
	check.Equal(t, r.position(mainLog).Index(), 2)
	r.apply(put("kv", "k", "3"))
}

func TestAServerThatTurnsReadOnly(t *testing.T) {
	r := rigAt(t, pgtest.Start(t).URL("postgres"))
	r.apply(put("kv", "k", "1"))
	r.position(mainLog)
	r.sql("ALTER SYSTEM SET default_transaction_read_only = on")
	r.sql("SELECT pg_reload_conf()")
	var err error
	check.Eventually(t, time.Minute, "a write fails", func() bool {
		err = r.try([]span.Mutation{put("kv", "k", "2")})
		return err != nil
	})
	transient(t, err, "read-only")
	_, err = r.store.Position(t.Context(), mainLog)
	transient(t, err, "read-only")
}

func TestErrorsNeverHoldThePassword(t *testing.T) {
	r := newRig(t)
	url := strings.Replace(r.url, "postgres@", "nobody:hunter2@", 1)
	r.store = r.open(url)
	_, err1 := r.store.Position(t.Context(), mainLog)
	_, err2 := postgres.OpenView(t.Context(), check.Must(pg.ParseURL(url)), mainLog, nil)
	_, err3 := examine(t, url)
	for _, err := range []error{err1, err2, err3, r.try(nil)} {
		transient(t, err, `role "nobody" does not exist`)
		if strings.ContainsAny(err.Error(), "\n") || strings.Contains(err.Error(), "hunter2") {
			t.Fatal(err)
		}
	}
}
