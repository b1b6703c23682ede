package daemon

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/logplayer/logplayer/internal/move"
	"github.com/logplayer/logplayer/internal/opstate"
	"github.com/logplayer/logplayer/internal/player"
	"github.com/logplayer/logplayer/internal/retry"
	"github.com/logplayer/logplayer/internal/seed"
	"github.com/logplayer/logplayer/internal/source"
	"github.com/logplayer/logplayer/internal/target"
	"github.com/logplayer/logplayer/internal/words"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// reseedFromSource only decides. The work outlasts the call, and starts over after any failure.
func (a action) reseedFromSource(ctx context.Context, t player.Target, s *source.Source) (*pb.ActResponse, error) {
	conn, err := t.Store.Connect()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	others, err := a.otherLogs(ctx, conn)
	if err := cmp.Or(s.Offers(t.Selector), err, move.CanEmpty(ctx, conn, a.log)); err != nil {
		return nil, fmt.Errorf("cannot reseed target %s: %w", t.Name, err)
	}
	response := described(a.GetConfirmed(), "target %s loses all its data, and is rebuilt from a snapshot of source %s. "+
		"What outbox messages and other producers gave it does not come back. To follow that: logplayer status", t.Name, s.Name)
	if len(others) > 0 {
		response = described(a.GetConfirmed(), "target %s loses all rows in the tables of source %s, whoever wrote them, and gets a snapshot of those. "+
			"Its other tables stay, since the log %s feeds it too, but miss what this log has for them until then. To follow that: logplayer status",
			t.Name, s.Name, words.List(others))
	}
	if t.Paused {
		response.Description += ". It starts once the target is resumed"
	}
	if !a.GetConfirmed() {
		return response, nil
	}
	return response, a.decide(ctx, opstate.Seeding, 0)
}

func (d *Daemon) otherLogs(ctx context.Context, conn target.Conn) ([]string, error) {
	log, err := d.log.Describe(ctx, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot read the log: %w", err)
	}
	return target.OtherLogs(ctx, conn, log.Name)
}

// A seeder is the goroutine that rebuilds one target.
type seeder struct {
	target         player.Target
	source         *source.Source
	stop           func()
	rows, estimate atomic.Uint64
	failure        atomic.Pointer[error]
	through        atomic.Bool // so that a request which follows at once gets a reseed of its own
}

// seeders are those that run. They are started and stopped under acting.
type seeders struct {
	mu     sync.Mutex
	byName map[string]*seeder
}

func (s *seeders) get(name string) *seeder {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byName[name]
}

// keep stops every seeder but those that are wanted just as they are.
func (s *seeders) keep(wanted map[string]*seeder) {
	s.mu.Lock()
	running := s.byName
	s.mu.Unlock()
	for name, old := range running {
		if w := wanted[name]; w != nil && !old.through.Load() && w.source == old.source && player.SameFeed(w.target, old.target) {
			wanted[name] = old
		} else if old.stop != nil {
			old.stop()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byName = wanted
}

// startSeeder needs the player to have let go of the target.
func (d *Daemon) startSeeder(s *seeder) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	s.stop = func() { cancel(); wg.Wait() }
	wg.Go(func() {
		for wait := time.Second; ; wait = min(2*wait, 15*time.Second) {
			err := d.seed(ctx, s)
			if err == nil {
				d.logger.Info("target reseeded", "target", s.target.Name, "rows", s.rows.Load())
				s.through.Store(true)
				d.seeded.Ring()
			}
			if err == nil || ctx.Err() != nil {
				return
			}
			if s.failure.Swap(&err) == nil {
				d.logger.Warn("a reseed failed, and starts over", "target", s.target.Name, "error", err)
			}
			if retry.Sleep(ctx, wait, nil) != nil {
				return
			}
		}
	})
}

func (d *Daemon) seed(ctx context.Context, s *seeder) error {
	name := s.target.Name
	if _, err := d.setup.Load().sourceOf(s.target.Selector); s.source == nil && err != nil {
		return err
	} else if s.source == nil {
		return fmt.Errorf("it no longer has one source to be rebuilt from. Put that back, or: logplayer target reseed %s --from-log", words.Arg(name))
	}
	return seed.Job{
		Target: s.target, Source: s.source, Log: d.log,
		Progress: func(rows, estimate uint64) { s.rows.Store(rows); s.estimate.Store(estimate); s.failure.Store(nil) },
		Begin: func(r *pb.AuditRecord) error {
			r.Action, r.Name, r.Caller = pb.Action_ACTION_RESEED, name, "source "+s.source.Name
			return d.state.Note(r)
		},
		Done: func(r *pb.AuditRecord) error { return d.state.Seeded(r.GetNumber()) },
	}.Run(ctx)
}

// resumeSeeded gives targets back to the player as their reseeds end.
func (d *Daemon) resumeSeeded(ctx context.Context) {
	for d.seeded.Wait(ctx) == nil {
		d.acting.Lock()
		if err := d.play(ctx, d.setup.Load()); err != nil && ctx.Err() == nil {
			d.logger.Error("a reseeded target waits for a reload or restart", "error", err)
		}
		d.acting.Unlock()
	}
}

// show fills in the status of a target that is being rebuilt.
func (s *seeder) show(status *pb.TargetStatus) {
	status.Advice = fmt.Sprintf("It is being reseeded from its source: %s rows so far. All partitions have about %s",
		humanize.Comma(int64(s.rows.Load())), humanize.Comma(int64(s.estimate.Load())))
	if s.rows.Load() == 0 {
		status.Advice = "It is being reseeded from its source. The snapshot first waits for the transactions that are open there"
	}
	if failure := s.failure.Load(); failure != nil {
		status.State, status.Error = player.Suspended, "its reseed failed: "+words.Error(*failure)
		status.Advice = "It starts over by itself. To stop that: logplayer target pause " + words.Arg(status.GetName())
	}
}
