//go:build mysql

package mysql_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	"github.com/logplayer/logplayer/span"
)

// many is enough rows for a load.
const many = 300

// loads returns how many loads the server has begun, and how many it has undone.
func (r *rig) loads() (begun, undone int) {
	r.t.Helper()
	counts := r.sql("SHOW GLOBAL STATUS LIKE 'Com_load'; SHOW GLOBAL STATUS LIKE 'Com_rollback_to_savepoint'")
	check.Must(fmt.Sscanf(counts, "Com_load|%d\nCom_rollback_to_savepoint|%d", &begun, &undone))
	return begun, undone
}

// wantLoads checks what has been added to those counts by an entry.
func (r *rig) wantLoads(begun, undone int, entry ...span.Mutation) {
	r.t.Helper()
	begunBefore, undoneBefore := r.loads()
	r.apply(entry...)
	begunAfter, undoneAfter := r.loads()
	check.Equal(r.t, [2]int{begunAfter - begunBefore, undoneAfter - undoneBefore}, [2]int{begun, undone})
}

func manyRows(s source, from int, value string) (puts []span.Mutation) {
	for i := range many {
		puts = append(puts, s.put(fmt.Sprint(from+i), value))
	}
	return puts
}

func TestLoads(t *testing.T) {
	r := newRigOn(t, mysqltest.Start(t, "--skip-log-bin", "--local-infile=ON")) // which counts no other test's statements
	run := func(name string, test func()) {
		t.Run(name, func(t *testing.T) {
			r.t = t
			test()
		})
	}
	texts := func(table string) source {
		return r.source("public."+table, "id", postgres("id", "integer"), postgres("v", "text"))
	}

	run("each type is stored as by an insert", func() {
		loaded := 0
		for i, sample := range mysqltest.Samples {
			s := r.source(fmt.Sprint("shop.t", i), "id", native("id", "int"), sample.Column("v"))
			values := append(sample.Values[:], null)
			values = slices.DeleteFunc(values, func(v string) bool { return v == "" && strings.HasPrefix(sample.Type, "enum") })
			var puts []span.Mutation
			for id := range many {
				puts = append(puts, s.put(fmt.Sprint(id), values[id%len(values)]))
			}
			before, _ := r.loads()
			r.apply(puts...)
			r.shows(s, puts...)
			after, undone := r.loads()
			loaded += after - before
			if undone > 0 {
				r.t.Fatalf("the load of %s was undone", sample.Type)
			}
		}
		check.Equal(r.t, loaded >= 19, true)
	})

	run("text stays text", func() {
		random := rand.New(rand.NewPCG(1, 2))
		pieces := []string{"'", "''", `\`, `\N`, "NULL", ",", "(", ")", "'),('", "\n", "\r", "\t", "\x00", "\x1a", " ", "é", "😀", "\ufeff", `"`}
		s := r.source("public.pairs", "", postgres("a", "text"), postgres("b", "text"))
		alone := r.source("public.alone", "", postgres("a", "text"))
		text := func() (text string) {
			for range random.IntN(4) {
				text += pieces[random.IntN(len(pieces))]
			}
			return text
		}
		for range 5 {
			r.apply(s.truncate(), alone.truncate())
			pairs, singles := []span.Mutation{s.put(null, null)}, []span.Mutation{alone.put(null)}
			for range 2000 {
				pairs, singles = append(pairs, s.put(text(), text())), append(singles, alone.put(text()))
			}
			r.wantLoads(2, 0, slices.Concat(pairs, singles)...)
			r.shows(s, pairs...)
			r.shows(alone, singles...)
		}
	})

	run("a key that is there is overwritten, and ends the tries", func() {
		s := texts("again")
		r.apply(s.put("250", "old"))
		r.wantLoads(1, 1, manyRows(s, 0, "new")...)
		r.wantLoads(0, 0, manyRows(s, many, "new")...)
		r.shows(s, slices.Concat(manyRows(s, 0, "new"), manyRows(s, many, "new"))...)
	})

	run("the server's own columns are as after an insert", func() {
		r.sql("CREATE TABLE own (id int AUTO_INCREMENT PRIMARY KEY, v varchar(9) AS (CONCAT('g', id2)) STORED, id2 int)")
		s := r.source("public.own", "id", postgres("id", "integer"), postgres("v", "text"), postgres("id2", "integer"))
		var puts []span.Mutation
		for i := range many {
			puts = append(puts, s.put(fmt.Sprint(-i), "ignored", fmt.Sprint(i)))
		}
		r.wantLoads(1, 0, puts...)
		r.want("SELECT COUNT(*), MAX(id) FROM own WHERE v = CONCAT('g', -id)", fmt.Sprint(many, "|0"))
	})

	run("what an insert refuses is rejected", func() {
		for i, c := range []struct{ column, good, bad, cause string }{
			{"tinyint", "1", "300", "Out of range"},
			{"tinytext", "a", strings.Repeat("a", 256), "too long"},
			{"text CHARACTER SET latin1", "é", "ł", "Incorrect string value"},
			{"timestamp NULL", "2024-01-02 03:04:05", "1960-01-02 03:04:05", "Incorrect datetime value"},
			{"text, CONSTRAINT no_bad_row CHECK (v <> 'bad')", "a", "bad", "no_bad_row"},
			{"varchar(9) UNIQUE", null, "twice", "unique index"},
		} {
			table := fmt.Sprint("refusing", i)
			r.sql("CREATE TABLE " + table + " (id int PRIMARY KEY, v " + c.column + ")")
			s := texts(table)
			before, _ := r.loads()
			r.rejects(c.cause, append(manyRows(s, 0, c.good), s.put("-1", c.bad), s.put("-2", c.bad))...)
			after, _ := r.loads()
			check.Equal(r.t, after, before+1)
			r.want("SELECT COUNT(*) FROM "+table, "0")
		}
	})

	run("a trigger runs once for each row", func() {
		r.sql(`CREATE TABLE watched (id int PRIMARY KEY, v text); CREATE TABLE seen (id int) ENGINE = MyISAM;
			CREATE TRIGGER watch BEFORE INSERT ON watched FOR EACH ROW INSERT INTO seen VALUES (NEW.id)`)
		s := texts("watched")
		r.apply(s.put("1", "old"))
		r.wantLoads(0, 0, manyRows(s, 0, "new")...)
		r.want("SELECT COUNT(*) FROM seen", fmt.Sprint(many+1))
	})

	run("a deadlock loses no earlier row", func() {
		first, second := texts("first"), texts("second")
		r.apply(first.put("-1", "a"), second.put("-1", "a"))
		// The server ends the transaction that has changed less, which is the target's.
		r.sql("CREATE TABLE weight (n int); BEGIN; INSERT INTO weight VALUES (0)" + strings.Repeat(", (0)", 10*many) + "; INSERT INTO second VALUES (100, 'other')")
		entry := append([]span.Mutation{first.put("-1", "b")}, manyRows(second, 0, "b")...)
		applied := make(chan error, 1)
		go func() { applied <- r.store.Apply(context.Background(), r.log, r.next(entry)) }()
		check.Eventually(r.t, time.Minute, "the load", func() bool {
			return r.sql("SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'LOAD DATA%'") == "1"
		})
		r.sql("UPDATE first SET v = 'other'; ROLLBACK")
		check.Error(r.t, <-applied, "Deadlock")
		r.apply(entry...)
		r.shows(first, entry[0])
		r.shows(second, append(manyRows(second, 0, "b"), second.put("-1", "a"))...)
	})

	run("a server that stops taking loads gets inserts", func() {
		s := texts("stopped")
		r.wantLoads(1, 0, manyRows(s, 0, "a")...)
		r.sql("SET GLOBAL local_infile = OFF")
		r.apply(manyRows(s, many, "a")...)
		r.store = r.open(r.url) // a new session does not try
		r.wantLoads(0, 0, manyRows(s, 2*many, "a")...)
		r.shows(s, slices.Concat(manyRows(s, 0, "a"), manyRows(s, many, "a"), manyRows(s, 2*many, "a"))...)
	})
}

func TestALockThatALoadWaitsForIsNotWaitedForAgain(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, mysqltest.Start(t, "--skip-log-bin", "--local-infile=ON"))
	s := r.source("public.t", "id", postgres("id", "integer"), postgres("v", "text"))
	r.apply(s.put("-1", "a"))
	r.sql("BEGIN; INSERT INTO t VALUES (100, 'other')")
	check.Error(t, r.try(manyRows(s, 0, "a")...), "Lock wait timeout")
	begun, undone := r.loads()
	check.Equal(t, [2]int{begun, undone}, [2]int{1, 0})
}

// freezeAtLoad returns the address of a way to the shared server, on which nothing more arrives after a LOAD DATA.
func freezeAtLoad(t *testing.T) (addr string, frozen <-chan struct{}) {
	listener, isFrozen := check.Must(net.Listen("tcp", "127.0.0.1:0")), make(chan struct{})
	var wg sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); wg.Wait() })
	wg.Go(func() {
		client, server := check.Must(listener.Accept()), check.Must(net.Dial("tcp", shared.Addr))
		wg.Go(func() { _, _ = io.Copy(client, server); _ = client.Close(); _ = server.Close() })
		for buffer := make([]byte, 64<<10); ; {
			n, err := client.Read(buffer)
			_, _ = server.Write(buffer[:n]) // the client sees a failure
			if err != nil || bytes.Contains(buffer[:n], []byte("LOAD DATA")) {
				close(isFrozen)
				return
			}
		}
	})
	return listener.Addr().String(), isFrozen
}

func TestAPlayerThatFreezesInALoadGivesWay(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.source("public.t", "id", postgres("id", "integer"), postgres("v", "text"))
	puts, url := manyRows(s, 0, "a"), r.url
	var frozen <-chan struct{}
	url.Hosts, frozen = freezeAtLoad(t)
	store, entry, applied := r.open(url), r.next(puts), make(chan error, 1)
	go func() { applied <- store.Apply(t.Context(), r.log, entry) }()
	<-frozen
	r.apply(puts...)
	check.Equal(t, <-applied != nil, true)
	r.shows(s, puts...)
}
