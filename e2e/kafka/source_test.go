//go:build kafka && postgres

package kafka

import (
	"fmt"
	"testing"

	"github.com/logplayer/logplayer/internal/check"
	"github.com/logplayer/logplayer/internal/pg/pgtest"
	"github.com/logplayer/logplayer/internal/proc"
	"github.com/logplayer/logplayer/internal/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func TestASourceAndEveryKindOfTargetGoOnAtTheStandby(t *testing.T) {
	t.Parallel()
	s, server := newSite(t), pgtest.Start(t, "fsync = off")
	sql := func(statements string) string { return pgtest.SQL(t, server.URL("postgres"), statements) }
	sql("CREATE DATABASE copy")
	sql("CREATE TABLE item (id int PRIMARY KEY, n int); INSERT INTO item SELECT i, 0 FROM generate_series(1, 1000) i")
	kv := proc.ReferenceShards(binary, t.TempDir(), 1)[0]
	check.OK(t, kv.Start(t.Context()))
	t.Cleanup(kv.Kill)
	config := fmt.Sprintf("sources: [{name: shop, url: %q, tables: [item]}]\n"+
		"targets: [{name: copy, url: %q}, {name: kv, url: 'grpc://%s'}, {name: lake, url: 'delta://%s'}]", server.URL("postgres"), server.URL("copy"), kv.Addr, t.TempDir())
	writer := s.start("", config).becomes("writer")
	standby := s.start("", config).becomes("standby")
	writer.run("wait", "--source", "shop", "--timeout", patience.String())
	output, _ := run("", "wait", "--source", "shop", "--addr", standby.Addr)
	check.Contains(t, output, "runs on the log's writer")

	conn := check.Must(rpc.Dial(standby.Addr))
	defer conn.Close()
	columns := check.Must(pb.NewRowsClient(conn).GetColumns(t.Context(), &pb.GetColumnsRequest{Tables: []string{"public.item"}})).GetColumns()
	check.Equal(t, columns[len(columns)-2].GetName(), "n")

	for i := range 40 {
		if sql(fmt.Sprintf("UPDATE item SET n = n + 1 WHERE id %% 7 = %d", i%7)); i == 20 {
			writer.Kill()
		}
	}
	standby.becomes("writer")
	standby.run("wait", "--source", "shop", "--timeout", patience.String())
	check.Contains(t, standby.run("verify"), "1000 keys equal to the log, 0 different")
	standby.run("target", "reseed", "copy", "--yes")
	sql("DELETE FROM item WHERE id > 990")
	standby.run("wait", "--source", "shop", "--timeout", patience.String())
	standby.run("verify", "--target", "copy")
	check.Equal(t, pgtest.SQL(t, server.URL("copy"), "SELECT count(*), sum(n) FROM item"), sql("SELECT count(*), sum(n) FROM item"))

	check.OK(t, standby.Stop(t.Context()))
	check.Eventually(t, patience, "an idle slot", func() bool { return sql("SELECT active FROM pg_replication_slots") == "f" })
	sql("SELECT pg_drop_replication_slot('logplayer_shop')")
	output, _ = run("", "doctor", "--config", s.config("", "listen: 127.0.0.1:0\n"+config))
	check.Contains(t, output, "the slot logplayer_shop is gone")
}
