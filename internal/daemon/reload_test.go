package daemon_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

func parse(t *testing.T, d *daemontest.Daemon, yaml string) config.Config {
	c, err := config.Parse(strings.NewReader(yaml), filepath.Dir(d.Config.Data), all.Connectors)
	check.OK(t, err)
	return c
}

func TestRefusedReloadMakesNoTable(t *testing.T) {
	d := daemontest.Start(t, "")
	conn := check.Must(rpc.Dial(d.Config.Listen))
	defer conn.Close()
	tables := func() int {
		return len(check.Must(pb.NewLogClient(conn).GetTables(t.Context(), &pb.GetTablesRequest{})).GetSchemas())
	}
	file := filepath.Join(filepath.Dir(d.Config.Data), "kv")
	check.OK(t, os.WriteFile(file, nil, 0o600))
	next := parse(t, d, "{tables: [{name: events, columns: 'id:long'}], targets: [{name: kv, url: bolt://kv}]}")
	d.Config.Tables, d.Config.Targets = next.Tables, next.Targets
	_, err := adminOf(t, d).Reload(t.Context(), &pb.ReloadRequest{})
	check.Error(t, err, "target kv")
	check.Equal(t, tables(), 0)

	check.OK(t, os.Remove(file))
	check.Must(adminOf(t, d).Reload(t.Context(), &pb.ReloadRequest{}))
	check.Equal(t, tables(), 1)
}

func TestDrainFindsAnUntakenTableAnywhereInTheLog(t *testing.T) {
	d := daemontest.Start(t, "targets: [{name: kv, url: bolt://kv, tables: [other]}]")
	appendValues(t, d, "for the table t")
	p := check.Must(connect(t, d).Producer(t.Context(), client.ProducerOptions{}))
	for range 10_050 {
		check.Must(p.Append(t.Context(), span.Put("other", []byte("k"), nil)))
	}
	check.OK(t, p.Close(t.Context()))
	d.Restart(t)
	_, err := adminOf(t, d).Drain(t.Context(), &pb.DrainRequest{})
	check.Error(t, err, "no target takes table t")
}
