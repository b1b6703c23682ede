package daemon_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/internal/storage/archive"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/storage/salvage"
	"github.com/logplayer/logplayer/internal/target/bolt"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	"github.com/logplayer/logplayer/internal/testkit/memstore"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A backupClient calls a daemon's Admin.
type backupClient struct {
	pb.AdminClient
	t *testing.T
}

func backupsOf(t *testing.T, d *daemontest.Daemon, token string) backupClient {
	conn := check.Must(rpc.Dial(d.Config.Listen, check.Must(secure.Fixed(nil, token))...))
	t.Cleanup(func() { conn.Close() })
	return backupClient{pb.NewAdminClient(conn), t}
}

// fetch calls stall, if it is not nil, once the first piece has come.
func (c backupClient) fetch(target string, stall func()) (io.Reader, error) {
	var file bytes.Buffer
	return &file, rpc.Each(check.Must(c.BackUpData(c.t.Context(), &pb.BackUpDataRequest{Target: target})), func(r *pb.BackUpDataResponse) error {
		if file.Len() == 0 && stall != nil {
			stall()
		}
		_, err := file.Write(r.GetData())
		return err
	})
}

func (c backupClient) restore(target string, stall func()) (dir string, m *archive.Manifest) {
	dir = c.t.TempDir()
	return dir, check.Must(archive.Restore(c.t.Context(), check.Must(c.fetch(target, stall)), dir, func(_, _ uint64) {}))
}

func checkRestoredLog(t *testing.T, dir string, m *archive.Manifest) {
	t.Helper()
	folder := check.Must(disk.Lock(filepath.Join(dir, config.LogFolder)))
	defer folder.Close()
	report := check.Must(salvage.Check(t.Context(), folder, func(_, _ uint64) {}))
	check.Equal(t, report.Damage, nil)
	check.Equal(t, []uint64{report.Base, report.End, uint64(report.Torn)}, []uint64{m.Log.Base, m.Log.End, 0})
}

// counting appends transactions that each add 1 to one key, so that its value is the index.
func counting(ctx context.Context, p *client.Producer, count, padding int) (index uint64, err error) {
	for range count {
		if _, err := p.Append(ctx, span.Add("t", []byte("count"), 1), span.Put("t", []byte("padding"), make([]byte, padding))); err != nil {
			return 0, err
		}
	}
	return p.Flush(ctx)
}

func TestBackupsUnderLoadAndTrimming(t *testing.T) {
	d := daemontest.Start(t, "log: {max_bytes: 1MiB}\ntargets: [{name: kv, url: bolt://kv}]")
	p := check.Must(connect(t, d).Producer(t.Context(), client.ProducerOptions{Name: "load"}))
	var acknowledged atomic.Uint64
	var stop atomic.Bool
	var load errgroup.Group
	load.Go(func() error {
		for !stop.Load() {
			index, err := counting(t.Context(), p, 10, 5000)
			if err != nil {
				return err
			}
			acknowledged.Store(index)
		}
		return p.Close(t.Context())
	})
	defer func() { stop.Store(true); check.OK(t, load.Wait()) }()

	backups, bases := backupsOf(t, d, ""), map[uint64]bool{}
	check.Eventually(t, time.Minute, "backups from 15 different bases", func() bool {
		before := acknowledged.Load()
		dir, m := backups.restore("", nil)
		checkRestoredLog(t, dir, m)
		if m.Log.End < before {
			t.Fatalf("the backup ends at %d, and %d was acknowledged before it began", m.Log.End, before)
		}
		bases[m.Log.Base] = true

		dir, m = backups.restore("kv", nil)
		store := check.Must(bolt.Open(dir))
		defer store.Close()
		if value, found, _ := store.Get(t.Context(), "t", []byte("count")); found {
			index := check.Must(store.Position(t.Context(), "main")).Index()
			check.Equal(t, string(value), strconv.FormatUint(index, 10))
			check.Equal(t, m.Positions, []archive.Position{{Log: "main", Index: index}})
		}
		return len(bases) >= 15
	})
}

func TestAStalledBackupHoldsUpNothing(t *testing.T) {
	d := daemontest.Start(t, "log: {max_bytes: 16MiB}\ntargets: [{name: kv, url: bolt://kv}]")
	c, backups := connect(t, d), backupsOf(t, d, "")
	p := check.Must(c.Producer(t.Context(), client.ProducerOptions{Name: "load"}))
	defer p.Close(t.Context())
	act := func(request *pb.ActRequest) { check.Must(backups.Act(t.Context(), request)) }
	skipLargeEntry := func() {
		check.Must(p.Append(t.Context(), span.Add("t", []byte("padding"), 1), span.Put("t", nil, make([]byte, 5<<20))))
		index := check.Must(p.Flush(t.Context()))
		check.Error(t, c.Wait(t.Context(), index), "rejected")
		act(&pb.ActRequest{Action: pb.Action_ACTION_SKIP, Name: "kv", Index: &index, Reason: "large", Confirmed: true})
		check.Eventually(t, time.Minute, "the target goes on", func() bool { return c.Wait(t.Context(), index) == nil })
	}
	// The operator state alone is more than gRPC takes off the daemon's hands, and so is the log.
	check.Must(counting(t.Context(), p, 50, 100_000))
	skipLargeEntry()
	end := check.Must(p.Flush(t.Context()))

	dir, m := backups.restore("", func() {
		skipLargeEntry()
		skipLargeEntry()
		check.OK(t, c.Wait(t.Context(), check.Must(counting(t.Context(), p, 200, 100_000))))
		if first := check.Must(backups.Status(t.Context(), &pb.StatusRequest{})).GetLog().GetFirst(); first <= end {
			t.Fatalf("the log starts at %d, so it was not trimmed past the backup's end at %d", first, end)
		}
	})
	check.Equal(t, *m.Log, archive.Log{Name: "main", End: end})
	checkRestoredLog(t, dir, m)

	d.Config.Data, d.Config.Targets = dir, nil
	d.Restart(t)
	var skipped []uint64
	check.OK(t, rpc.Each(check.Must(backupsOf(t, d, "").Audit(t.Context(), &pb.AuditRequest{})), func(r *pb.AuditResponse) error {
		skipped = append(skipped, r.GetRecord().GetTo().GetIndex())
		return nil
	}))
	check.Equal(t, skipped, []uint64{end})
}

func TestABackupNamesAMissingOrShortSegment(t *testing.T) {
	d := daemontest.Start(t, "log: {max_bytes: 1MiB}")
	p := check.Must(connect(t, d).Producer(t.Context(), client.ProducerOptions{}))
	for range 3 {
		check.Must(counting(t.Context(), p, 1, 200_000))
	}
	check.OK(t, p.Close(t.Context()))
	first := filepath.Join(d.Config.Data, config.LogFolder, "000000000001.wal")
	check.OK(t, os.Truncate(first, 100_000))
	_, err := backupsOf(t, d, "").fetch("", nil)
	check.Error(t, err, first, "cut short", "log repair")
	check.OK(t, os.Remove(first))
	_, err = backupsOf(t, d, "").fetch("", nil)
	check.Error(t, err, first, "missing")
}

func TestBackupsOfAPlayerOfARemoteLog(t *testing.T) {
	log := daemontest.Start(t, "{}")
	backups := backupsOf(t, daemontest.Start(t, "log: {url: grpc://"+log.Config.Listen+"}\ntargets: [{name: own, url: "+serveShard(t, new(memstore.Store))+"}]"), "")
	_, err := backups.fetch("own", nil)
	check.Error(t, err, "target own: only the reference shard")
	_, err = backups.fetch("", nil)
	check.Error(t, err, "no log of its own", "--addr "+log.Config.Listen)
	check.Must(backups.Act(t.Context(), &pb.ActRequest{Action: pb.Action_ACTION_PAUSE, Name: "own"}))
	_, m := backups.restore("", nil)
	check.Equal(t, m.String(), "the operator state")
}

func TestABackupTakesReadAndAdmin(t *testing.T) {
	token := func(name string) string { return strings.Repeat(name, 16) }
	for _, name := range []string{"R", "A", "B"} {
		t.Setenv("TOKEN_"+name, token(name))
	}
	d := daemontest.Start(t, "tokens: [{name: r, env: TOKEN_R, rights: [read]}, {name: a, env: TOKEN_A, rights: [admin]}, {name: b, env: TOKEN_B, rights: [read, admin]}]")
	_, err := backupsOf(t, d, token("R")).fetch("", nil)
	check.Error(t, err, "admin")
	_, err = backupsOf(t, d, token("A")).fetch("", nil)
	check.Error(t, err, "needs the right read")
	check.Must(backupsOf(t, d, token("B")).fetch("", nil))
}
