package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	disk "github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/internal/base/retry"
)

// A schema is tables that the source and every target have alike.
type schema struct {
	tables []string
	create func(context.Context, *database) error
	// fill gives the source its first rows. It may be nil.
	fill func(*database) error
	// isMadeByFollowers leaves the tables out of a target whose system makes them itself.
	isMadeByFollowers bool
}

// A rig is a new source, and a follower for each system. A follower runs only in its turn.
type rig struct {
	*Options
	schema
	dir       string
	source    *database
	followers []*follower
	marks     int // committed so far
}

// A follower is a system with a slot and a target server of its own.
type follower struct {
	system
	mover
	slot     string
	target   *database
	daemon   *daemon          // nil for another system
	pipeline *connectPipeline // likewise
	marks    int              // announced so far
}

// withRig gives f a rig whose followers have their slots and first copies, and leaves nothing behind.
func (r *run) withRig(ctx context.Context, s schema, systems []system, f func(*rig) error) error {
	return r.withServers(ctx, s, systems, func(g *rig) error {
		var group errgroup.Group
		for _, follower := range g.followers {
			group.Go(func() error { return follower.blame(g.attach(ctx, follower)) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for _, follower := range g.followers {
			if err := g.halt(ctx, follower); err != nil {
				return follower.blame(err)
			}
		}
		return f(g)
	})
}

// withServers is withRig before any follower has begun.
func (r *run) withServers(ctx context.Context, s schema, systems []system, f func(*rig) error) (err error) {
	g := &rig{Options: r.Options, schema: s}
	g.tables = append(slices.Clip(g.tables), "marks")
	g.dir, err = os.MkdirTemp(r.Dir, "rig-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.remove()) }()
	var group errgroup.Group
	group.Go(func() error { return g.startSource(ctx) })
	for i, sys := range systems {
		follower := &follower{system: sys, slot: fmt.Sprint("follower_", i)}
		g.followers = append(g.followers, follower)
		group.Go(func() error { return g.startTarget(ctx, follower) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, follower := range g.followers {
		if err := g.addMover(follower); err != nil {
			return err
		}
	}
	return f(g)
}

func (g *rig) startSource(ctx context.Context) (err error) {
	g.source, err = startDatabase(ctx, g.Dir, "max_replication_slots = 32", "max_wal_senders = 32")
	if err != nil {
		return err
	}
	g.Version = g.source.conn.PgConn().ParameterStatus("server_version")
	if err := g.create(ctx, g.source); err != nil {
		return err
	}
	if g.fill != nil {
		if err := g.fill(g.source); err != nil {
			return err
		}
	}
	return g.source.exec(ctx, marksTable, "CREATE PUBLICATION everything FOR ALL TABLES")
}

func (g *rig) startTarget(ctx context.Context, f *follower) (err error) {
	// The interval is how long a subscription may wait for its worker to be started.
	f.target, err = startDatabase(ctx, g.Dir, "wal_level = replica", "wal_retrieve_retry_interval = 50ms")
	if err != nil {
		return err
	}
	if f.isSubscription() || !g.isMadeByFollowers {
		if err := g.create(ctx, f.target); err != nil {
			return err
		}
	}
	return f.target.exec(ctx, marksTable, announce)
}

func (g *rig) addMover(f *follower) (err error) {
	switch f.system {
	case logPlayer:
		f.daemon, err = g.newDaemon(f)
		f.mover = f.daemon
	case debezium:
		f.pipeline = &connectPipeline{rig: g, follower: f}
		f.mover = f.pipeline
	case dumped:
		f.mover = dump{g.source, f.target}
	default:
		f.mover = subscription{f.system, g.source, f.target, f.slot}
	}
	return err
}

func (g *rig) attach(ctx context.Context, f *follower) error {
	if err := f.copy(ctx); err != nil {
		return err
	}
	return f.target.exec(ctx, "VACUUM "+strings.Join(g.tables, ", "))
}

func (g *rig) remove() (err error) {
	for _, f := range g.followers {
		if f.daemon != nil {
			f.daemon.Kill()
		}
		if f.pipeline != nil {
			err = errors.Join(err, f.pipeline.remove())
		}
		err = errors.Join(err, f.target.remove())
	}
	return errors.Join(err, g.source.remove(), os.RemoveAll(g.dir))
}

// takeTurns starts each round one place further on, and compares each turn's target with the source.
func (g *rig) takeTurns(ctx context.Context, round int, turn func(*follower) error) error {
	for place := range g.followers {
		f := g.followers[(round+place)%len(g.followers)]
		for _, step := range []func() error{
			func() error { return disk.Quiet(g.dir) },
			func() error { return turn(f) },
			func() error { return g.halt(ctx, f) },
			func() error { return g.compare(ctx, f) },
		} {
			if err := step(); err != nil {
				return f.blame(err)
			}
		}
	}
	return nil
}

const slotIsActive = "SELECT active FROM pg_replication_slots WHERE slot_name = $1"

// resume starts a follower, and returns when the source took the connection that streams to it.
func (g *rig) resume(ctx context.Context, f *follower) (connected time.Time, err error) {
	if err := f.start(ctx); err != nil {
		return connected, err
	}
	return g.connectedAt(ctx, f)
}

// connectedAt waits until a connection streams to the follower.
func (g *rig) connectedAt(ctx context.Context, f *follower) (connected time.Time, err error) {
	for {
		err = g.source.conn.QueryRow(ctx, `SELECT backend_start FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
			WHERE slot_name = $1`, f.slot).Scan(&connected)
		if !errors.Is(err, pgx.ErrNoRows) || retry.Sleep(ctx, 10*time.Millisecond, nil) != nil {
			return connected, err
		}
	}
}

func (g *rig) halt(ctx context.Context, f *follower) error {
	if err := f.stop(ctx); err != nil {
		return err
	}
	return g.source.until(ctx, "SELECT ("+slotIsActive+") IS NOT TRUE", f.slot)
}

func (g *rig) compare(ctx context.Context, f *follower) error {
	for _, table := range g.tables {
		var got, want string
		var group errgroup.Group
		group.Go(func() (err error) { got, err = f.target.digest(ctx, table); return err })
		group.Go(func() (err error) { want, err = g.source.digest(ctx, table); return err })
		if err := group.Wait(); err != nil {
			return err
		}
		if got != want {
			return fmt.Errorf("the target's %s has %s, and the source's has %s", table, got, want)
		}
	}
	return nil
}

// blame adds the follower's name and last words to an error.
func (f *follower) blame(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled) && f.pipeline == nil:
		return err
	case f.daemon != nil:
		return fmt.Errorf("%s: %w\n%s", f.name, err, f.daemon.Output())
	case f.pipeline != nil && f.pipeline.worker != nil:
		return fmt.Errorf("%s: %w\n%.8000s", f.name, err, f.pipeline.worker.LastWords())
	}
	return fmt.Errorf("%s: %w\n%s", f.name, err, f.target.Output())
}
