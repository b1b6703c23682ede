//go:build postgres

package postgres_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func TestCreatesTablesAndFollowsColumns(t *testing.T) {
	r := newRig(t)
	old := r.table("shop.t", "a text", "*b integer", "*c character varying/9")
	r.apply(old.truncate())
	r.want(`SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'shop.t'::regclass AND contype <> 'n'`, "PRIMARY KEY (b, c)")
	added := r.table("shop.t", "a text", "*b integer", "*c character varying/9", "d date")
	dropped := r.table("shop.t", "*b integer", "*c character varying/9", "d date")
	r.apply(old.put("x", 1, "k"), added.put("y", 1, "k", "2020-01-01"), old.put("z", 1, "k"), old.put("x", 2, "k"), dropped.put(3, "k", nil), added.delete(nil, 2, "k"))
	r.want("SELECT * FROM shop.t ORDER BY b", "z|1|k|2020-01-01", "|3|k|")

	r.rejects(`CREATE UNIQUE INDEX ON "shop"."t" ("a")`, r.table("shop.t", "*a text", "b integer").put("x", 1))

	bare := r.table("bare")
	r.apply(append(many(300, func(int) span.Mutation { return bare.put() }), bare.delete(), bare.delete(), bare.delete())...)
	r.want("SELECT count(*) FROM bare", "297")
}

func TestTablesThatTheUserMade(t *testing.T) {
	r := newRig(t)
	r.sql(`CREATE TABLE customers (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, email text NOT NULL UNIQUE,
			upper text GENERATED ALWAYS AS (upper(email)) STORED, note text DEFAULT 'new');
		CREATE TABLE orders (id int PRIMARY KEY, customer int REFERENCES customers ON DELETE CASCADE) PARTITION BY HASH (id);
		CREATE TABLE orders_0 PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE orders_1 PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		CREATE TABLE tickets (code text PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY UNIQUE, v int, note text DEFAULT 'new');
		CREATE TABLE old_customers () INHERITS (customers); INSERT INTO old_customers (id, email) VALUES (0, 'kept');
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''ordinary triggers must not fire''; END';
		CREATE TRIGGER refuse BEFORE INSERT OR UPDATE OR DELETE ON customers FOR EACH ROW EXECUTE FUNCTION refuse()`)
	customers, orders := r.table("customers", "*id integer", "email text", "upper text"), r.table("orders", "*id integer", "customer integer")
	for _, size := range sizes {
		r.apply(customers.truncate(), orders.truncate())
		r.apply(many(size, func(i int) span.Mutation { return orders.put(i, i) })...)
		r.apply(many(size, func(i int) span.Mutation { return customers.put(i, fmt.Sprint("a", i), "ignored") })...)
		r.sql("SET session_replication_role = replica; UPDATE ONLY customers SET note = 'seen'")
		r.apply(many(size, func(i int) span.Mutation { return customers.put(i, fmt.Sprint("b", i), "ignored") })...)
		r.want("SELECT count(*) FROM customers c JOIN orders ON customer = c.id WHERE upper = 'B' || c.id AND note = 'seen'", fmt.Sprint(size))
		r.apply(customers.delete(0), customers.put(0, "again", nil))
		r.want("SELECT email, note FROM customers WHERE id = 0 ORDER BY 1", "again|new", "kept|new")
		r.apply(many(size-1, func(i int) span.Mutation { return orders.delete(i + 1) })...)
		r.want("TABLE orders", "0|0")
	}
	r.rejects("customers_email_key", customers.put(1000, "again", nil), customers.put(1000, "other", nil))
	r.rejects("not-null", customers.put(1000, nil, nil))

	tickets := r.table("tickets", "*code text", "n integer", "v integer")
	r.apply(tickets.put("a", 7, 1), tickets.put("b", 8, 1))
	r.sql("UPDATE tickets SET note = 'seen'")
	r.apply(tickets.put("a", 7, 2), tickets.put("b", 9, 2))
	r.want("SELECT * FROM tickets ORDER BY 1", "a|7|2|seen", "b|9|2|new")

	r.sql("CREATE RULE quiet AS ON UPDATE TO tickets DO INSTEAD NOTHING")
	r.apply(tickets.put("a", 7, 3), tickets.put("a", 7, 4))
	r.want("SELECT v FROM tickets WHERE code = 'a'", "4")
	r.sql("ALTER TABLE tickets SET UNLOGGED")
	r.rejects("ALTER TABLE tickets SET LOGGED", tickets.put("a", 7, 5))

	part := r.table("orders_0", "*id integer", "customer integer")
	r.apply(orders.put(2, 1), part.put(2, 2), orders.put(2, 3))
	r.want("SELECT customer FROM orders WHERE id = 2", "3")
}

func TestReplicaTriggersSeeEachMutationInOrder(t *testing.T) {
	r := newRig(t)
	r.sql(`CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE other (id int PRIMARY KEY); CREATE TABLE seen (n serial, what text);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF new.v < 0 THEN RAISE 'no negatives'; END IF;
			INSERT INTO seen (what) SELECT concat_ws(' ', tg_op, new.v, count(*)) FROM other; RETURN coalesce(new, old); END $$;
		CREATE TRIGGER note BEFORE INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();
		ALTER TABLE t ENABLE REPLICA TRIGGER note`)
	s, other := r.table("t", "*id integer", "v integer"), r.table("other", "*id integer")
	r.apply(s.put(1, 10), other.put(1), s.put(1, 11), s.put(1, 12), other.put(2), s.delete(1), other.put(3))
	r.want("SELECT what FROM seen ORDER BY n", "INSERT 10 0", "UPDATE 11 1", "UPDATE 12 1", "DELETE 2")
	r.rejects("no negatives", s.put(1, -1), s.put(1, 1))
}

func TestDeferredTriggersFireAfterEachEntry(t *testing.T) {
	r := newRig(t)
	r.sql(`CREATE TABLE t (id int PRIMARY KEY, v int);
		CREATE FUNCTION balanced() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF sum(v) <> 0 FROM t THEN RAISE 'unbalanced'; END IF; RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER balanced AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION balanced();
		ALTER TABLE t ENABLE ALWAYS TRIGGER balanced`)
	s, other := r.table("t", "*id integer", "v integer"), r.table("other", "*id integer")
	check.OK(t, r.try([]span.Mutation{s.put(1, 5), other.put(1), s.put(2, -5)}, []span.Mutation{s.truncate(), s.put(1, 1), s.put(2, -1)}))
	err := r.try([]span.Mutation{s.put(3, 5)}, []span.Mutation{s.put(4, -5)})
	check.Error(t, err, "unbalanced")
	check.Equal(t, isRejection(err), true)
}

func TestKeylessDeletes(t *testing.T) {
	r := newRig(t)
	r.sql(`CREATE TABLE parts (part int, n numeric, doc json, spot point) PARTITION BY LIST (part);
		CREATE TABLE parts_1 PARTITION OF parts FOR VALUES IN (1); CREATE TABLE parts_2 PARTITION OF parts DEFAULT;
		CREATE TABLE indexed (LIKE parts); CREATE INDEX ON indexed (n)`)
	for _, name := range []string{"made", "parts", "indexed"} {
		s := r.table(name, "part integer", "n numeric", "doc json", "spot point")
		for _, size := range sizes {
			times := func(m span.Mutation, n int) []span.Mutation { return slices.Repeat([]span.Mutation{m}, n) }
			r.apply(s.truncate())
			r.apply(slices.Concat(times(s.put(1, "1.0", "{}", "(1,2)"), size+1), times(s.put(1, "1.00", "{}", "(1,2)"), size),
				times(s.put(2, "1.0", "{}", "(1,2)"), size), times(s.put(nil, nil, nil, nil), size+1))...)
			r.apply(times(s.delete(1, "1.00", "{}", "(1,2)"), size)...)
			r.apply(slices.Concat(times(s.delete(1, "1.0", "{}", "(1,2)"), size), times(s.delete(nil, nil, nil, nil), size), times(s.delete(2, "1.0", "{ }", "(1,2)"), 1))...)
			r.apply(s.delete(3, 3, "3", nil), s.put(3, 3, "3", nil)) // the delete matches nothing
			r.want("SELECT part, n, count(*) FROM "+name+" GROUP BY 1, 2 ORDER BY 1", "1|1.0|1", fmt.Sprint("2|1.0|", size), "3|3|1", "||1")
		}
	}
}

func TestNoticesWhatTheUserAlters(t *testing.T) {
	r := newRig(t)
	s := r.table("t", "*id integer", "v numeric")
	warm := func() {
		for range 3 {
			r.apply(s.put(1, 1))
		}
	}
	warm()
	r.sql("ALTER TABLE t ALTER v TYPE numeric(5, 1)")
	r.rejects("would change", s.put(1, "1.25"))
	r.sql("ALTER TABLE t ALTER v TYPE numeric")
	r.apply(s.put(1, "1.25"))

	warm()
	r.sql("CREATE UNIQUE INDEX once ON t (v)")
	r.rejects("once", s.put(2, 1), s.put(2, 2))
	warm()
	r.sql("DROP INDEX once")
	warm()
	r.sql("ALTER TABLE t ALTER v TYPE numeric(5, 1)")
	for range 3 { // another schema of the table is the first to meet the change
		r.apply(r.table("t", "*id integer").put(1))
	}
	r.rejects("would change", s.put(1, "1.25"))
	warm()
	r.sql("ALTER TABLE t DROP v")
	warm()
	r.sql("DROP TABLE t")
	warm()
	r.want("TABLE t", "1|1")

	r.sql("ALTER TABLE t RENAME TO before; CREATE TABLE t (id int PRIMARY KEY, v numeric(5, 1))")
	r.rejects("would change", s.put(1, "1.25"))
	r.apply(s.truncate())
	r.sql("CREATE TABLE child (id int REFERENCES t)")
	r.apply(s.truncate())

	r.sql("DROP TABLE t CASCADE; CREATE TABLE t (id int PRIMARY KEY, v numeric) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF t DEFAULT")
	warm()
	r.sql("CREATE UNIQUE INDEX twice ON part (v)")
	check.Eventually(t, time.Minute, "a partition's index is noticed", func() bool {
		return isRejection(r.try([]span.Mutation{s.put(2, 1), s.put(2, 2)}))
	})
}

// A plan is made once, perhaps when the table is empty and known to be so.
func TestWorkDoesNotGrowWithTheTable(t *testing.T) {
	const rows = 4000
	for _, definition := range []string{
		"(a int, b int, v int, PRIMARY KEY (b))",
		"(a int, b int, v int, PRIMARY KEY (a, b))",
		"(a int, b int, v int, PRIMARY KEY (a, b) DEFERRABLE)",
		"(a int, b int, v int, PRIMARY KEY (a, b)) PARTITION BY LIST (a); CREATE TABLE part PARTITION OF t DEFAULT",
		"(a int, b int, v int, PRIMARY KEY (a, b)) PARTITION BY LIST (a); CREATE TABLE part PARTITION OF t DEFAULT; CREATE TABLE p7 PARTITION OF t FOR VALUES IN (7)",
		"(a int, b int, v int); CREATE INDEX ON t (b)",
	} {
		r := newRig(t)
		r.sql("CREATE TABLE t " + definition)
		r.sql("VACUUM ANALYZE t")
		key := r.sql("SELECT cardinality(conkey) FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'p'")
		s := r.table("t", map[string]string{"2": "*"}[key]+"a integer", map[string]string{"1": "*", "2": "*"}[key]+"b integer", "v integer")
		r.apply(s.delete(0, 1, 0), s.delete(0, 2, 0), s.delete(0, 3, 0))
		r.apply(s.delete(0, 1, 0))
		r.apply(many(rows, func(i int) span.Mutation { return s.put(0, i, 0) })...)
		for i := range 100 {
			r.apply(s.delete(0, rows-1-i, 0))
		}
		r.apply(many(rows-100, func(i int) span.Mutation { return s.delete(0, i, 0) })...)
		check.OK(t, r.store.Close()) // which reports its counts
		check.Eventually(t, time.Minute, "all is deleted", func() bool {
			return r.sql("SELECT sum(n_tup_del) FROM pg_stat_user_tables WHERE schemaname = 'public'") == fmt.Sprint(rows)
		})
		r.want(fmt.Sprintf(`SELECT '%s', (SELECT sum(seq_tup_read) FROM pg_stat_user_tables) + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes) < %d,
			(SELECT sum(idx_scan) FROM pg_stat_user_indexes WHERE schemaname = 'public') >= %d`, definition, 4*rows, rows), definition+"|t|t")
	}
}

func TestKeylessUpdatesReadEachRowAFewTimes(t *testing.T) {
	const rows = 4000
	for name, c := range map[string]struct {
		own      string
		value    int
		perEntry int
	}{
		"to the same value": {"", 0, rows}, "to another": {"", 1, rows}, "one at a time": {"", 1, 1}, "beside a column of the target's own": {", own text", 1, rows},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.sql("CREATE TABLE t (id int, v int" + c.own + ")")
			r.sql("VACUUM ANALYZE t")
			s := r.table("t", "id integer", "v integer")
			r.apply(s.delete(0, 0), s.delete(0, 0), s.delete(0, 0))
			r.apply(many(rows, func(i int) span.Mutation { return s.put(i, 0) })...)
			var updates []span.Mutation
			for i := range rows {
				updates = append(updates, s.delete(i, 0).AsReplaced(), s.put(i, c.value))
			}
			for entry := range slices.Chunk(updates, 2*c.perEntry) {
				r.apply(entry...)
			}
			check.OK(t, r.store.Close()) // which reports its counts
			const counts = " FROM pg_stat_user_tables WHERE relname = 't'"
			check.Eventually(t, time.Minute, "the counts", func() bool { return r.sql("SELECT n_tup_del + n_tup_upd"+counts) == fmt.Sprint(rows) })
			r.want(fmt.Sprintf("SELECT least(seq_tup_read + idx_tup_fetch, %d) = seq_tup_read + idx_tup_fetch", 3*rows)+counts, "t")
			r.want("SELECT count(DISTINCT id), count(*), max(v) FROM t", fmt.Sprintf("%d|%[1]d|%d", rows, c.value))
		})
	}
}

func TestUpdateKeepsTheTargetsOwnColumnWhateverItFinds(t *testing.T) {
	r := newRig(t)
	r.sql("CREATE TABLE t (id int PRIMARY KEY, v int, own text); INSERT INTO t VALUES (1, 0, 'a'), (2, 0, 'b'), (3, 0, 'c')")
	s := r.table("t", "*id integer", "v integer")
	r.apply(s.delete(1).AsReplaced(), s.put(11, 1), s.delete(8).AsReplaced(), s.put(9, 1), s.delete(2).AsReplaced(), s.put(3, 1))
	r.want("TABLE t ORDER BY id", "3|1|c", "9|1|", "11|1|a")
	r.apply(s.delete(11).AsReplaced()) // its put is another partition's
	r.want("SELECT id FROM t ORDER BY id", "3", "9")
}

func TestTruncateRemovesOnlyWhatItsLogWrote(t *testing.T) {
	r := newRig(t)
	r.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); CREATE TABLE kv (key bytea PRIMARY KEY, value jsonb); INSERT INTO kv VALUES ('k', '1')")
	s := r.table("t", "*id integer")
	r.apply(s.put(2))
	r.rejects("rows that LogPlayer did not write", s.truncate())
	r.rejects("rows that LogPlayer did not write", span.Truncate("kv"))
	r.sql("DELETE FROM t")
	r.apply(s.truncate(), s.put(3))
	r.apply(s.truncate(), s.put(4))

	other := *r
	other.at = 0
	check.OK(t, r.open(r.url).Apply(t.Context(), "other", other.next([]span.Mutation{s.put(5)})))
	r.rejects("rows from the log other", s.truncate())
	r.want("TABLE t ORDER BY id", "4", "5")

	r.sql("DELETE FROM t")
	r.apply(s.truncate())
	r.sql("DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (200)")
	r.rejects("rows that LogPlayer did not write", s.truncate())
}

func TestSpanWithMoreTablesThanTheServerHasLocksIsCut(t *testing.T) {
	r := newRig(t)
	var entries [][]span.Mutation
	for i := range 450 {
		entries = append(entries, []span.Mutation{put(fmt.Sprint("t", i), "k", "1")})
	}
	committer := apply.Committer{Store: r.store, Log: mainLog}
	pos, rejection, err := committer.Commit(t.Context(), []span.Span{r.next(entries...)})
	check.OK(t, err)
	check.Equal(t, fmt.Sprint(pos.Index(), rejection), "450 <nil>")
	r.want("SELECT count(*), count(DISTINCT xmin::text) > 2 FROM logplayer.tables", "450|t")
}

func TestRecordsOfARegisteredTableAreKeptAsJSON(t *testing.T) {
	r := newRig(t)
	schema := check.Must(span.NewSchema("events", []span.Column{{Name: "id", Type: "long"}}, nil))
	r.schemas = r.schemas.With(schema)
	r.apply(put("events", "a", `{"id":1}`), put("events", "a", `{"id":2}`).WithSchema(schema.ID()), put("events", "b", `{"id":3}`).WithSchema(schema.ID()))
	r.apply(put("events", "b", `{"id":4}`).WithSchema(schema.ID()), put("events", "b", `{"id":5}`))
	r.want("SELECT value->'id' FROM events ORDER BY key", "2", "5")
}
