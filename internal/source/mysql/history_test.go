//go:build mysql

package mysql_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/ops/doctor"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func (r *rig) purge() {
	check.Eventually(r, patience, "the purge", func() bool {
		files := strings.Split(r.sql("FLUSH BINARY LOGS; SHOW BINARY LOGS"), "\n")
		last, _, _ := strings.Cut(files[len(files)-1], "|")
		time.Sleep(100 * time.Millisecond) // MariaDB keeps a file until a checkpoint has passed it
		return !strings.Contains(r.sql("PURGE BINARY LOGS TO '"+last+"'; SHOW BINARY LOGS"), "\n")
	})
}

func TestAPurgedBinlogHaltsOnlyIfItHadMore(t *testing.T) {
	r := newOwnRig(t, plain)
	r.follow("", toBolt)
	r.Stop()
	r.purge()
	r.sql("INSERT INTO t VALUES (1, 1)")
	r.restart()
	check.Equal(t, r.changes(), []string{`put t {"id":1,"v":1}`})
	r.Stop()
	r.sql("INSERT INTO t VALUES (2, 2)")
	r.purge()
	r.restart()
	r.awaitHalt("purged transactions that the log lacks")
	r.startOver()
	r.same()
}

func TestARestoredServerHaltsForGood(t *testing.T) {
	r := newOwnRig(t, plain)
	data, backup := filepath.Join(r.server.Dir, "data"), filepath.Join(r.server.Dir, "backup")
	r.server.Stop()
	check.OK(t, os.CopyFS(backup, os.DirFS(data)))
	check.OK(t, r.server.Start(t.Context()))
	r.follow("", toBolt)
	r.sql("INSERT INTO t VALUES (1, 1)")
	r.server.Kill()
	check.OK(t, r.server.Start(t.Context()))
	r.sql("INSERT INTO t VALUES (2, 2)")
	check.Equal(t, r.changes(), []string{`put t {"id":1,"v":1}`, `put t {"id":2,"v":2}`})

	// It comes to have the same files, sizes and GTIDs again, with other rows.
	r.Stop()
	r.server.Kill()
	check.OK(t, errors.Join(os.RemoveAll(data), os.Rename(backup, data), r.server.Start(t.Context())))
	r.sql("INSERT INTO t VALUES (3, 3); FLUSH BINARY LOGS; INSERT INTO t VALUES (4, 4); INSERT INTO t VALUES (5, 5)")
	r.restart()
	r.awaitHalt("it was restored or reset")
	r.startOver()
	r.same()
}

// replica returns a new server that follows the rig's, once it has all of that.
func (r *rig) replica() *mysqltest.Server {
	s := mysqltest.Start(r)
	_, port, _ := strings.Cut(r.server.Addr, ":")
	start := "FLUSH LOGS; CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %s, SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1; START REPLICA"
	if mysqltest.IsMariaDB() {
		start = "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %s, MASTER_USER = 'root', MASTER_USE_GTID = slave_pos; START REPLICA"
	}
	s.SQL(r, fmt.Sprintf(start, port))
	r.awaitReplica(s)
	return s
}

func (r *rig) awaitReplica(s *mysqltest.Server) {
	query := "SELECT @@global.gtid_executed"
	if mysqltest.IsMariaDB() {
		query = "SELECT @@gtid_binlog_pos"
	}
	check.Eventually(r, patience, "the replica", func() bool { return s.SQL(r, query) == r.sql(query) })
}

func TestFailover(t *testing.T) {
	r := newOwnRig(t, plain+"; FLUSH LOGS; FLUSH LOGS; FLUSH LOGS; FLUSH LOGS")
	ahead, behind := r.replica(), r.replica()
	r.start(strings.Replace(r.config("", toBolt), r.server.Addr, r.server.Addr+","+ahead.Addr+","+behind.Addr, 1))
	r.changes()
	behind.SQL(t, "STOP REPLICA")
	r.sql("INSERT INTO t VALUES (1, 1)")
	check.Equal(t, r.changes(), []string{`put t {"id":1,"v":1}`})
	r.Stop()
	r.sql("INSERT INTO t VALUES (2, 2)")
	r.awaitReplica(ahead)
	r.server.Kill()
	r.server = ahead
	r.sql("STOP REPLICA; INSERT INTO t VALUES (3, 3)")
	r.restart()
	check.Equal(t, r.changes(), []string{`put t {"id":2,"v":2}`, `put t {"id":3,"v":3}`})
	r.restart()
	r.sql("INSERT INTO t VALUES (4, 4)")
	check.Equal(t, r.changes(), []string{`put t {"id":4,"v":4}`})

	ahead.Kill()
	r.server = behind
	r.awaitHalt("promoted from behind")
	r.startOver()
	r.same()
}

func TestSettingsAndRights(t *testing.T) {
	r := newOwnRig(t, plain+"; INSERT INTO t VALUES (1, 1); CREATE USER app@localhost IDENTIFIED BY 'sesame'", "--binlog-row-metadata=MINIMAL", "--binlog-format=MIXED")
	asApp := strings.Replace(r.config("", toBolt), "root@", "app:sesame@", 1)
	var faults string
	for _, f := range doctor.Examine(t.Context(), check.Must(config.Parse(strings.NewReader("listen: 127.0.0.1:0\n"+asApp), t.TempDir(), all.Connectors))) {
		if f.Level == exam.Fault {
			faults += f.Text + ". " + f.Remedy
		}
	}
	check.Contains(t, faults, "binlog_format is MIXED; binlog_row_metadata is MINIMAL; its user may not read the binlog; its user may not read the database")
	r.start(r.config("", toBolt))
	r.awaitHalt("binlog_row_metadata is MINIMAL")
	prepared := check.Must(r.admin.PrepareSource(t.Context(), &pb.PrepareSourceRequest{Source: "shop", Confirmed: true}))
	check.Equal(t, []bool{prepared.GetNeeds()[0].GetDone(), prepared.GetNeeds()[1].GetDone()}, []bool{true, true})
	r.same()

	_, remedy, _ := strings.Cut(faults, "Run: ")
	r.sql(remedy)
	r.reload(asApp)
	r.sql("SET GLOBAL binlog_row_metadata = MINIMAL; UPDATE t SET v = 2")
	r.awaitHalt("binlog_row_metadata is MINIMAL")
	r.sql("SET GLOBAL binlog_row_metadata = FULL")
	r.same()
}

func TestStatusWarnsBeforeAPurge(t *testing.T) {
	r := newOwnRig(t, "CREATE TABLE t (id int PRIMARY KEY, v text)")
	r.follow("", "log: {max_bytes: 1MiB}\ntargets: [{name: kv, url: 'bolt://kv'}]")
	check.Must(r.admin.Act(t.Context(), &pb.ActRequest{Action: pb.Action_ACTION_PAUSE, Name: "kv"}))
	for i := range 8 {
		r.sql(fmt.Sprintf("INSERT INTO t SELECT n + %d, REPEAT('x', 10000) FROM %s", 100*i, numbers(30)))
	}
	r.sql("FLUSH BINARY LOGS; SET GLOBAL binlog_expire_logs_seconds = 4")
	shown := r.awaitSource("a warning", func(s *pb.SourceStatus) bool { return s.GetWarning() != "" })
	check.Contains(t, shown.GetWarning(), "the server purges its binlog after 4")
	check.Equal(t, shown.GetLagBytes() > 500_000, true)
	check.Must(r.admin.Act(t.Context(), &pb.ActRequest{Action: pb.Action_ACTION_RESUME, Name: "kv"}))
	r.awaitSource("no warning", func(s *pb.SourceStatus) bool { return s.GetWarning() == "" && s.GetState() == "live" })
}
