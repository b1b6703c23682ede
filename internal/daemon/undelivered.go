package daemon

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/coverage"
	"github.com/logplayer/logplayer/internal/words"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

const (
	// maxUntaken bounds the tables that are remembered, and those that one call may ask about.
	maxUntaken = 100
	// After a start or a reload, so much of the log's end is searched for tables that no target takes.
	lookBackEntries = 10_000
	lookBackBytes   = 64 << 20
)

// untakenTables are tables that were seen in the log while no target took them.
type untakenTables struct {
	mu    sync.Mutex
	names map[string]bool
}

func (u *untakenTables) list() []string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Collect(maps.Keys(u.names))
}

// sawTable takes note of a table of the log.
func (d *Daemon) sawTable(table string) {
	if len(coverage.Untaken(d.setup.Load().selectors, []string{table})) == 0 {
		return
	}
	d.untaken.mu.Lock()
	defer d.untaken.mu.Unlock()
	if d.untaken.names == nil {
		d.untaken.names = map[string]bool{}
	}
	if len(d.untaken.names) < maxUntaken {
		d.untaken.names[strings.Clone(table)] = true
	}
}

// lookBack finds untaken tables in what came before the present config. The player tells of later ones.
func (d *Daemon) lookBack(ctx context.Context) {
	for d.reconfigured.Wait(ctx) == nil {
		_ = d.searchLog(ctx, lookBackEntries, lookBackBytes) // the log's own status shows an error
	}
}

// searchLog looks for untaken tables in at most so many of the log's last entries, and so many bytes.
func (d *Daemon) searchLog(ctx context.Context, entries uint64, bytes int) error {
	if s := d.setup.Load(); !s.answersForLog() || s.takesEveryTable() {
		return nil
	}
	log, err := d.log.Describe(ctx, 0)
	if err == nil {
		end := log.End.Index()
		log, err = d.log.Describe(ctx, max(end-min(end, entries), log.Base.Index()))
	}
	if err != nil {
		return err
	}
	last := ""
	for s, err := range d.log.Read(ctx, log.At, log.End.Index(), nil) {
		bytes -= len(s.Bytes())
		if err != nil || bytes < 0 {
			return err
		}
		for e := range s.Entries() {
			for m := range e.Mutations() {
				if m.Table() != last {
					last = m.Table()
					d.sawTable(last)
				}
			}
		}
	}
	return nil
}

// answersForLog reports whether this daemon's targets can be expected to take all of the log. A daemon
// with none only keeps it for others, and one that plays another daemon's log takes a share.
func (s *setup) answersForLog() bool { return len(s.Targets) > 0 && s.Log.Addr == "" }

func (s *setup) takesEveryTable() bool {
	return slices.ContainsFunc(s.Targets, func(t config.Target) bool { return len(t.Selector.Tables()) == 0 })
}

// findGaps works out what the config alone shows to be undelivered.
func (s *setup) findGaps() {
	s.selectors = config.Selectors(s.Targets)
	s.partitionGaps = coverage.Partitions(s.selectors)
	for _, source := range s.Sources {
		s.untaken = append(s.untaken, coverage.Untaken(s.selectors, source.TableNames())...)
	}
}

// undelivered names the parts of the log that no target takes.
func (d *Daemon) undelivered() []string {
	s := d.setup.Load()
	if !s.answersForLog() {
		return nil
	}
	tables := slices.Concat(s.untaken, coverage.Untaken(s.selectors, d.untaken.list()))
	slices.Sort(tables)
	switch tables = slices.Compact(tables); len(tables) {
	case 0:
		return s.partitionGaps
	case 1:
		return append(slices.Clip(s.partitionGaps), "table "+tables[0])
	}
	return append(slices.Clip(s.partitionGaps), "the tables "+words.List(tables))
}

// undeliveredOf names the parts of some tables that no target takes.
func (d *Daemon) undeliveredOf(tables ...string) []string {
	if s := d.setup.Load(); s.answersForLog() {
		return coverage.OfTables(s.selectors, tables)
	}
	return nil
}

func (a *admin) FindUndelivered(_ context.Context, request *pb.FindUndeliveredRequest) (*pb.FindUndeliveredResponse, error) {
	if len(request.GetTables()) > maxUntaken {
		return nil, status.Errorf(codes.InvalidArgument, "a call may name at most %d tables", maxUntaken)
	}
	return &pb.FindUndeliveredResponse{Undelivered: a.undeliveredOf(request.GetTables()...)}, nil
}
