package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
)

const ordersSQL = `CREATE TABLE orders WITH (fillfactor = 70) AS SELECT i::bigint id, 0::bigint step, (random() * 1e6)::int customer,
		(random() * 1e4)::numeric(10,2) amount, ('status ' || i %% 4)::varchar(20) status, now() - random() * interval '100 days' AS at, md5(i::text)::varchar(32) token
		FROM generate_series(0, %d - 1) i;
	ALTER TABLE orders ADD PRIMARY KEY (id)`

// A mirror is a database with a large table and many small ones, and the daemon that keeps a lake of it.
type mirror struct {
	conn   *pgx.Conn
	daemon *proc.Server
	table  poller // of the large one
	rows   int
	step   int
}

// mirror times updates from their commit in PostgreSQL until the large table shows them: alone, and while the small tables change too.
func (r *run) mirror(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp(r.Dir, "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	server, err := pgserver.New(ctx, "", "shared_buffers = 2GB", "max_wal_size = 16GB", "checkpoint_timeout = 1h", "autovacuum = off")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Remove()) }()
	m := &mirror{table: poller{table: filepath.Join(dir, "lake/public/orders")}, rows: r.Large}
	m.conn, err = pgx.Connect(ctx, server.URL("postgres"))
	if err != nil {
		return err
	}
	defer m.conn.Close(ctx)
	statements := fmt.Sprintf(ordersSQL, r.Large)
	for i := range r.Tables {
		statements += fmt.Sprintf("; CREATE TABLE small_%d (id int PRIMARY KEY, n int); INSERT INTO small_%[1]d SELECT generate_series(1, 1000), 0", i)
	}
	if _, err := m.conn.Exec(ctx, statements); err != nil {
		return err
	}
	m.daemon, err = proc.StartDaemon(ctx, r.LogPlayer, dir, nil,
		fmt.Sprintf("  - {name: lake, url: 'delta://lake/{schema}/{table}', rows: latest}\nsources: [{name: shop, url: %q}]\n", server.URL("postgres")))
	if err != nil {
		return err
	}
	defer m.daemon.Kill()
	if err := r.timeMirror(ctx, m); err != nil {
		return fmt.Errorf("%w\nThe daemon said:\n%s", err, m.daemon.Output())
	}
	return nil
}

func (r *run) timeMirror(ctx context.Context, m *mirror) error {
	wait := func() error {
		if output, err := exec.CommandContext(ctx, r.LogPlayer, "wait", "--source", "shop", "--addr", m.daemon.Addr).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	}
	if err := r.timeFlood(m.daemon, "LogPlayer, the first copy", r.Large, wait); err != nil {
		return err
	}
	// The files are brought to just short of the quarter of their rows at which they are written again. So that happens while it is timed.
	share := 0.25 - 0.3*min(r.Mirrored.Seconds()*updateRate/float64(r.Large), 0.5)
	if _, err := m.conn.Exec(ctx, fmt.Sprintf("UPDATE orders SET customer = 0 WHERE random() < %f", share)); err != nil {
		return err
	}
	for _, small := range []int{0, r.Tables} {
		if err := cmp.Or(wait(), m.table.skipToEnd()); err != nil {
			return err
		}
		unix.Sync()
		var waits []time.Duration
		u, err := usage.Processes{Server: m.daemon.Pid()}.During(func() (err error) {
			waits, err = m.pace(ctx, int(r.Mirrored.Seconds()*updateRate/pacedRows), small)
			return err
		})
		if err != nil {
			return err
		}
		name := fmt.Sprintf("with %d small tables changing", small)
		own := r.New("mirror", "LogPlayer, "+name, report.Milliseconds)
		own.AddTimes(u, waits...)
		r.Judge(report.Row{Name: "PostgreSQL's commit to visible, p99, " + name, Figure: own.P99, Unit: report.Milliseconds, Must: report.Under(2000), Aim: report.Under(1000)})
		r.Judge(report.Row{Name: "The daemon's peak, " + name, Figure: u.ServerMiB, Unit: "MiB", Must: report.Under(1024), Aim: report.Under(512)})
	}
	var steps int
	if err := cmp.Or(wait(), m.conn.QueryRow(ctx, "SELECT sum(step) FROM orders").Scan(&steps)); err != nil {
		return err
	}
	m.daemon.Kill()
	_, err := r.python(ctx, latestScript, m.table.table, strconv.Itoa(r.Large), strconv.Itoa(steps), "check")
	return err
}

// pace commits each transaction on time, however the lake keeps up. Each also changes the next of some small tables.
func (m *mirror) pace(ctx context.Context, transactions, small int) (waits []time.Duration, err error) {
	pacer, err := clock.NewPacer(updateRate / pacedRows)
	if err != nil {
		return nil, err
	}
	defer pacer.Close()
	committed, first := make(chan time.Duration, transactions), m.step+1
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(committed)
		for range transactions {
			due, err := pacer.Wait()
			if err := cmp.Or(err, m.update(ctx, small)); err != nil {
				return err
			}
			committed <- due
		}
		return nil
	})
	group.Go(func() error {
		for due := range committed {
			if err := m.table.awaitStep(ctx, first+len(waits)); err != nil {
				return err
			}
			waits = append(waits, clock.Now()-due)
		}
		return nil
	})
	err = group.Wait()
	return waits, err
}

func (m *mirror) update(ctx context.Context, small int) error {
	m.step++
	ids := make([]int64, pacedRows)
	for i := range ids {
		ids[i] = rand.Int64N(int64(m.rows))
	}
	var batch pgx.Batch
	batch.Queue("UPDATE orders SET step = $1, at = now() WHERE id = ANY ($2)", m.step, ids)
	if small > 0 {
		batch.Queue(fmt.Sprintf("UPDATE small_%d SET n = n + 1 WHERE id = $1", m.step%small), 1+rand.IntN(1000))
	}
	return m.conn.SendBatch(ctx, &batch).Close()
}
