//go:build mysql

package mysql_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	"github.com/logplayer/logplayer/internal/testkit/sourcetest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

const plain = "CREATE TABLE t (id int PRIMARY KEY, v int)"

func TestConformance(t *testing.T) {
	t.Parallel()
	sourcetest.Run(t, func(t *testing.T) sourcetest.Database {
		return database{newRig(t, "CREATE TABLE t (id int PRIMARY KEY)")}
	})
}

type database struct{ *rig }

func (d database) Source() connector.Source {
	return check.Must(config.Parse(strings.NewReader(d.config("tables: [t]", "")), "", all.Connectors)).Sources[0].Source
}

func (d database) Commit(ids ...int) {
	d.sql("INSERT INTO t VALUES (" + strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", "),(") + ")")
}

// AwaitConfirmation has nothing to wait for, since the server keeps its binlog whoever has read it.
func (database) AwaitConfirmation() {}

func TestATransactionIsOneEntry(t *testing.T) {
	r := newRig(t, plain+"; CREATE TABLE bag (v int); CREATE TABLE u (a int, b int NOT NULL, UNIQUE (a), UNIQUE (b))")
	r.follow("", "")
	r.sql(`BEGIN; INSERT INTO t VALUES (1, 1), (2, NULL); INSERT INTO bag VALUES (7), (7); INSERT INTO u VALUES (NULL, 1); COMMIT;
		UPDATE t SET v = 5 WHERE id = 1; UPDATE t SET id = 3 WHERE id = 2; UPDATE bag SET v = 8 LIMIT 1; DELETE t, u FROM t, u WHERE id = 1;
		BEGIN; DELETE FROM t; ROLLBACK; TRUNCATE bag`)
	check.Equal(t, r.changes(), []string{
		`put t {"id":1,"v":1}; put t {"id":2,"v":null}; put bag {"v":7}; put bag {"v":7}; put u {"a":null,"b":1}`,
		`put t {"id":1,"v":5}`, `delete t {"id":2}; put t {"id":3,"v":null}`, `delete bag {"v":7}; put bag {"v":8}`,
		`delete t {"id":1}; delete u {"b":1}`, `truncate bag`,
	})
}

// A change to a MyISAM table, or a temporary table, has the server log what is then rolled back.
func TestSavepointsDeliverOnlyWhatStays(t *testing.T) {
	var flags []string
	if !mysqltest.IsMariaDB() {
		flags = []string{"--gtid-mode=OFF", "--enforce-gtid-consistency=OFF"}
	}
	r := newOwnRig(t, plain+"; CREATE TABLE m (id int PRIMARY KEY) ENGINE=MyISAM", flags...)
	r.follow("tables: [t]", "")
	r.sql(`BEGIN; INSERT INTO t VALUES (1, 1); SAVEPOINT a; INSERT INTO t SELECT n + 10, n FROM ` + numbers(80_000) + `; SAVEPOINT b; INSERT INTO m VALUES (1);
		INSERT INTO t VALUES (2, 2); ROLLBACK TO SAVEPOINT Á; INSERT INTO t VALUES (3, 3); COMMIT;
		BEGIN; INSERT INTO t VALUES (4, 4); INSERT INTO m VALUES (2); ROLLBACK`)
	check.Equal(t, r.changes(), []string{`put t {"id":1,"v":1}; put t {"id":3,"v":3}`})
}

func TestXATransactionsArriveWhenTheyCommit(t *testing.T) {
	r := newOwnRig(t, plain)
	prepare := func(id int) {
		r.sql(fmt.Sprintf("XA START 'x%d'; INSERT INTO t VALUES (%[1]d, 0); XA END 'x%[1]d'; XA PREPARE 'x%[1]d'", id))
	}
	decide := func(statement string) { // the server lets go of it only once it has noticed that its session has ended
		check.Eventually(t, patience, statement, func() bool { return r.session().Exec(t.Context(), statement) == nil })
	}
	prepare(0)
	r.follow("", toBolt)
	for id := 1; id <= 4; id++ {
		prepare(id)
	}
	r.sql("XA START 'y'; INSERT INTO t VALUES (5, 0); XA END 'y'; XA COMMIT 'y' ONE PHASE")
	decide("XA ROLLBACK 'x1'")
	decide("XA COMMIT 'x2'")
	check.Equal(t, r.changes(), []string{`put t {"id":5,"v":0}`, `put t {"id":2,"v":0}`})
	r.restart()
	decide("XA ROLLBACK 'x3'")
	decide("XA COMMIT 'x4'")
	check.Equal(t, r.changes(), []string{`put t {"id":4,"v":0}`})
	decide("XA COMMIT 'x0'") // which was prepared before the source began
	check.Equal(t, r.copies(), []string{"t"})
	r.same()
}

func TestASessionThatLogsTooLittleCausesARepair(t *testing.T) {
	r := newRig(t, plain+"; CREATE TABLE other (id int PRIMARY KEY); INSERT INTO t VALUES (1, 1)")
	r.follow("", toBolt)
	r.sql("SET binlog_row_image = MINIMAL; UPDATE t SET v = 2")
	check.Equal(t, r.copies(), []string{"t"})
	r.sql("SET binlog_format = STATEMENT; UPDATE t SET v = 3")
	check.Equal(t, r.copies(), []string{"other", "t"})
	r.sql("SET sql_log_bin = 0; ALTER TABLE t ADD w int DEFAULT 9; SET sql_log_bin = 1; INSERT INTO t (id) VALUES (2)")
	check.Equal(t, r.copies(), []string{"t"})
	newRigOn(t, r.server, plain).sql("SET binlog_format = STATEMENT; INSERT INTO t VALUES (1, 1)")
	check.Equal(t, r.copies(), nil)
	r.same()
}

func TestACompressedBinlog(t *testing.T) {
	flags := []string{"--binlog-transaction-compression=ON", "--binlog-checksum=NONE", "--gtid-mode=OFF"}
	if mysqltest.IsMariaDB() {
		flags = []string{"--log-bin-compress", "--log-bin-compress-min-len=10", "--binlog-checksum=NONE"}
	}
	r := newOwnRig(t, plain, flags...)
	r.follow("", toBolt)
	r.sql("INSERT INTO t SELECT n, 1 FROM " + numbers(1000) + "; ALTER TABLE t ADD w int; SET GLOBAL binlog_checksum = CRC32; UPDATE t SET w = id; DELETE FROM t WHERE id < 9")
	r.restart()
	r.sql("FLUSH LOGS; UPDATE t SET w = 0 WHERE id = 10")
	check.Equal(t, r.copies(), nil)
	r.same()
}

func TestCopiesRunBesideWritesAndResume(t *testing.T) {
	r := newRig(t, `CREATE TABLE t (a enum('z','y'), b varchar(20), c float, v int, pad char(200), PRIMARY KEY (a, b, c)) CHARSET latin1;
		INSERT INTO t SELECT 1 + n % 2, CONCAT(IF(n % 3, 'É', 'a'), n % 500), n, 0, REPEAT('x', 200) FROM `+numbers(30_000)+`;
		CREATE TABLE bag (v int); INSERT INTO bag SELECT n % 100 FROM `+numbers(30_000))
	stop := r.write(func() string {
		return fmt.Sprintf("UPDATE t SET v = v + 1, b = UPPER(b) WHERE a = 'y' AND b = 'é%d'; DELETE FROM t WHERE a = 'z' AND b = 'a%[1]d' LIMIT 1; "+
			"INSERT INTO bag VALUES (%[1]d); DELETE FROM bag LIMIT 1", rand.IntN(500))
	})
	r.start(r.config("copy_bytes_per_second: 4MiB", "targets: [{name: kv, url: 'bolt://kv', tables: ['*.t']}]"))
	r.awaitSource("some rows", func(s *pb.SourceStatus) bool { return len(s.GetTables()) == 2 && s.GetTables()[1].GetCopiedRows() > 0 })
	r.restart()
	check.OK(t, r.wait())
	stop()
	check.OK(t, r.wait())
	var begun, copied int
	var bag []string
	r.each(func(_ span.Entry, m span.Mutation) {
		switch isBag := strings.HasSuffix(m.Table(), ".bag"); {
		case !isBag && m.Op() == span.OpTruncate:
			begun++
		case !isBag && m.Copied() && m.Op() == span.OpPut:
			copied++
		case !isBag:
		case m.Op() == span.OpTruncate:
			bag = nil
		case m.Op() == span.OpPut:
			bag = append(bag, plainRow(m.Value()))
		case m.Op() == span.OpDelete:
			i := slices.Index(bag, plainRow(m.Value()))
			bag = slices.Delete(bag, i, i+1)
		}
	})
	check.Equal(t, []any{begun, copied <= 30_000}, []any{1, true})
	check.Equal(t, slices.Sorted(slices.Values(bag)), slices.Sorted(strings.SplitSeq(r.sql("SELECT CONCAT('v=', v) FROM bag"), "\n")))
	r.sql("DROP TABLE bag")
	r.same()
}

func TestAReseedTakesASnapshotUnderWrites(t *testing.T) {
	r := newRig(t, plain+"; INSERT INTO t SELECT n, 0 FROM "+numbers(2000))
	r.follow("", toBolt)
	stop := r.write(func() string { return fmt.Sprintf("UPDATE t SET v = v + 1 WHERE id = %d", rand.IntN(2000)) })
	check.Must(r.admin.Act(t.Context(), &pb.ActRequest{Action: pb.Action_ACTION_RESEED, Name: "kv", Confirmed: true}))
	check.Eventually(t, patience, "the reseed", func() bool { return r.wait() == nil })
	stop()
	r.same()
}

func TestEqualKeysShareAPartition(t *testing.T) {
	r := newRig(t, `CREATE TABLE people (name varchar(9) PRIMARY KEY) COLLATE utf8mb4_unicode_ci; INSERT INTO people VALUES ('Straße'), ('other');
		CREATE TABLE pets (id int PRIMARY KEY, owner varchar(9)) COLLATE latin1_bin; INSERT INTO pets VALUES (1, 'strasse ')`)
	r.start(r.config("tables: [people, {name: pets, shard_by: owner}]", toBolt))
	check.OK(t, r.wait())
	r.sql("UPDATE people SET name = 'STRÄSSE' WHERE name = 'strasse'")
	r.same()
	counts := map[uint64]int{}
	r.each(func(_ span.Entry, m span.Mutation) {
		if partition, _ := m.Partition(); m.Key() != nil {
			counts[partition]++
		}
	})
	check.Equal(t, counts, map[uint64]int{connector.PartitionOf([]byte("strasse")): 4, connector.PartitionOf([]byte("other")): 1})
}
