//go:build mysql

package mysql_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

// A cutter passes a store's connections on to the server, and cuts one after a statement that lasts: DDL, or a commit. A cut
// anywhere else leaves what one after the last such statement does.
type cutter struct {
	net.Listener
	// left is how many such statements are run until the cut.
	left atomic.Int64
}

func newCutter(t *testing.T) *cutter {
	c := &cutter{Listener: check.Must(net.Listen("tcp", "127.0.0.1:0"))}
	var wg sync.WaitGroup
	t.Cleanup(func() { _ = c.Close(); wg.Wait() })
	wg.Go(func() {
		for client, err := c.Accept(); err == nil; client, err = c.Accept() {
			server := check.Must(net.Dial("tcp", shared.Addr))
			wg.Go(func() { _, _ = io.Copy(client, server); _ = client.Close(); _ = server.Close() })
			wg.Go(func() { c.forward(client, server.(*net.TCPConn)) })
		}
	})
	return c
}

// forward leaves the server to finish the last statement by itself, as a killed process does.
func (c *cutter) forward(client net.Conn, server *net.TCPConn) {
	defer func() { _ = client.Close(); _ = server.CloseWrite() }()
	for isCut := false; !isCut; {
		header := make([]byte, 4)
		if _, err := io.ReadFull(client, header); err != nil {
			return
		}
		body := make([]byte, binary.LittleEndian.Uint32(header)&0xffffff)
		if _, err := io.ReadFull(client, body); err != nil {
			return
		}
		if header[3] == 0 && body[0] == wire.COM_QUERY {
			body, isCut = c.shorten(body)
			binary.LittleEndian.PutUint32(header, uint32(len(body)))
		}
		if isCut {
			_ = client.Close()
		}
		if _, err := server.Write(append(header, body...)); err != nil {
			return
		}
	}
}

func (c *cutter) shorten(query []byte) (_ []byte, isCut bool) {
	end := 0
	for statement := range bytes.SplitSeq(query, []byte(";")) {
		end += len(statement) + 1
		verb, _, _ := strings.Cut(strings.TrimLeft(string(statement), "\x00\x01\x03 "), " ")
		if slices.Contains([]string{"CREATE", "ALTER", "RENAME", "DROP", "COMMIT"}, verb) && c.left.Add(-1) == 0 {
			return query[:end-1], true
		}
	}
	return query, false
}

// A migration returns the entry to cut, after making its table t.
type migration struct {
	name    string
	prepare func(r *rig) []span.Mutation
	// states are the only rows of t, or else of u, that a reader may see, in order.
	states []string
	// tables are all but the target's three at the end.
	tables string
}

func migrations() []migration {
	id, a, b := postgres("id", "integer"), postgres("a", "text"), postgres("b", "text")
	filled := func(r *rig, key string) source {
		s := r.source("public.t", key, id, a, b)
		r.apply(s.put("1", "x", "y"))
		return s
	}
	retyping := func(users string) func(r *rig) []span.Mutation {
		return func(r *rig) []span.Mutation {
			before, after := filled(r, "id"), r.source("public.t", "id", id, postgres("a", "bigint"), b)
			r.sql(users)
			return after.copy(before, after.put("1", "5", "p"), after.put("2", "6", "q"))
		}
	}
	return []migration{
		{"the first write", func(r *rig) []span.Mutation {
			r.sql("DROP DATABASE " + r.database)
			s := r.source("public.t", "", id)
			return s.copy(source{}, s.put("1"))
		}, []string{"missing", "1"}, "t"},
		{"columns that look the same afterwards, between rows with no key", func(r *rig) []span.Mutation {
			before, after := filled(r, ""), r.source("public.t", "", id, withID(3, a), withID(4, b))
			return []span.Mutation{before.put("2", "v", "w"), after.alter(before, ""), after.put("3", "k", "l")}
		}, []string{"1|x|y", "1|x|y 2|v|w", "1|y| 2|w|", "1|y| 2|w| 3|k|l"}, "t"},
		{"a rename with a swap of labels and a default", func(r *rig) []span.Mutation {
			before, after := filled(r, "id"), r.source("public.u", "id", id, a, b, postgres("c", "integer"))
			swap := []span.Relabel{{Column: "a", From: "x", To: "-"}, {Column: "a", From: "y", To: "x"}, {Column: "a", From: "-", To: "y"}}
			return []span.Mutation{
				span.Alter(after.Schema, span.Alteration{Before: before.Schema, Relabels: swap, Defaults: []byte(`{"c":7}`)}),
				span.Alter(before.Schema, span.Alteration{Kind: span.DropTable}),
			}
		}, []string{"1|x|y", "1|x|y|7", "1|y|y|7"}, "u"},
		{"a drop", func(r *rig) []span.Mutation {
			return []span.Mutation{span.Alter(filled(r, "id").Schema, span.Alteration{Kind: span.DropTable})}
		}, []string{"1|x|y", "missing"}, "logplayer_dropped_1_t"},
		{"a copy that takes the table's place", retyping("DO 0"), []string{"1|x|y", "1|5|p 2|6|q"}, "t"},
		{"a copy of a table with a column of the user's", retyping("ALTER TABLE t ADD own int DEFAULT 8; UPDATE t SET own = 9"),
			[]string{"1|x|y|9", "1|5|p|9 2|6|q|8"}, "t"},
		{"a first copy into a table with a foreign key", func(r *rig) []span.Mutation {
			r.sql("CREATE TABLE t (id int PRIMARY KEY, a int, FOREIGN KEY (a) REFERENCES t (id))")
			s := r.source("public.t", "id", id, postgres("a", "integer"))
			r.apply()
			return s.copy(source{}, s.put("1", "2"), s.put("2", "1"))
		}, []string{"", "1|2 2|1"}, "t"},
	}
}

// seen returns the rows of t, or else of u.
func (r *rig) seen() string {
	for _, table := range []string{"t", "u"} {
		if rows, err := r.admin.Query(r.t.Context(), "SELECT * FROM "+r.database+"."+table+" ORDER BY 1"); err == nil {
			var texts []string
			for _, row := range rows {
				texts = append(texts, strings.Join(row, "|"))
			}
			return strings.Join(texts, " ")
		}
	}
	return "missing"
}

func TestAMigrationIsSafeToRepeatAfterACutAtAnyStatement(t *testing.T) {
	for _, m := range migrations() {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			c := newCutter(t)
			for n, wasCut := int64(1), true; wasCut; n++ {
				r := newRig(t)
				entry := m.prepare(r)
				s := r.next(entry)
				c.left.Store(n)
				cut := r.open(parseURL(strings.Replace(shared.URL(r.database), shared.Addr, c.Addr().String(), 1)))
				err := cut.Apply(t.Context(), r.log, s)
				if wasCut = c.left.Load() <= 0; wasCut == (err == nil) || n == 1 && !wasCut {
					t.Fatalf("with a cut after statement %d, it returned %v", n, err)
				}
				if seen := r.seen(); !slices.Contains(m.states, seen) {
					t.Fatalf("after statement %d, readers see %q", n, seen)
				}
				if err := r.store.Apply(t.Context(), r.log, s); err != nil { // it may have been committed
					check.Error(t, err, "the stored position is not where the span begins")
				}
				check.Equal(t, check.Must(r.store.Position(t.Context(), r.log)), s.To())
				check.Equal(t, fmt.Sprint(n, r.seen()), fmt.Sprint(n, m.states[len(m.states)-1]))
				r.want("USE "+r.database+"; SHOW TABLES WHERE Tables_in_"+r.database+" NOT REGEXP '^logplayer_(format|positions|tables)$'", m.tables)
				r.want("SELECT name FROM logplayer_tables WHERE writers = '[\"main\"]'", strings.TrimPrefix(m.tables, "logplayer_dropped_1_t"))
				check.OK(t, cut.Close())
				check.OK(t, r.store.Close())
				r.admin.Close()
			}
		})
	}
}
