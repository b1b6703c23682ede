package source

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/adapt"
	"github.com/logplayer/logplayer/span"
)

// Targets are the daemon's targets, as its sources need to know them.
type Targets interface {
	// FindGaps is given what a source does not send, by table. It returns a problem for each table that a target takes
	// without making up for that.
	FindGaps(ctx context.Context, unsent map[string]connector.Unsent) map[string]error
	// Takers returns those that take a table, less any that has never said what it can do.
	Takers(ctx context.Context, table string) []Taker
	// LacksRowsAfterRename reports whether a target would not find a renamed table's rows under its new name.
	LacksRowsAfterRename(table, former string) bool
	// WantsOrigins reports whether a target that takes a table asks for its changes' origins.
	WantsOrigins(table string) bool
	// AwaitNear returns once the targets that take a table have an index, or soon if they are slow. It waits only for those
	// that are live, or are recovering and have reached the index near.
	AwaitNear(ctx context.Context, table string, near, index uint64)
	// PrepareCopy has each live connector.CopyPreparer that takes a table prepare its copy, whose rows end at an index.
	PrepareCopy(ctx context.Context, schema span.Schema, structure []byte, index uint64)
}

// A Taker is a target that takes a table.
type Taker struct {
	Name string
	adapt.Receiver
	Sharded bool
	// ReseededAt is the index of its latest reseed from a source.
	ReseededAt uint64
}

// NeedsWholeRows returns why the updates of a table with some takers must not be partial, or "".
func NeedsWholeRows(takers []Taker, p connector.Placement) string {
	for _, t := range takers {
		if !t.Merges {
			return fmt.Sprintf("target %s cannot merge the rest into its row", t.Name)
		}
		if t.Sharded && !p.Everywhere {
			return fmt.Sprintf("target %s is a shard, to which a row may move from another", t.Name)
		}
	}
	return ""
}

func (f *feed) NeedsWholeRows(ctx context.Context, table string, p connector.Placement) string {
	return NeedsWholeRows(f.targets.Takers(ctx, table), p)
}

func (f *feed) SurveyWanted() <-chan struct{} {
	f.update(func(s *status) { s.surveys = true })
	return f.wake
}

func (f *feed) Survey(ctx context.Context, look func() (connector.Survey, error), settle func(connector.Survey) error) error {
	var number uint64
	f.update(func(s *status) {
		s.surveysBegun++
		number = s.surveysBegun
	})
	found, err := look()
	if err != nil {
		return err
	}
	// Settling waits for the stream, which may be far behind. Meanwhile the last gaps still count.
	f.update(func(s *status) {
		s.survey, s.unsettled = maps.Clone(found), isUnsettled(found)
		for name, t := range s.survey {
			t.Missing = cmp.Or(t.Missing, s.lastEnded[name].Missing)
			s.survey[name] = t
		}
	})
	if err := settle(found); err != nil {
		return err
	}
	AddGaps(ctx, found, f.targets)
	missedBy, err := f.followMissed(ctx)
	if err != nil {
		return err
	}
	f.update(func(s *status) {
		f.logSurvey(s.lastEnded, found)
		s.survey, s.lastEnded, s.missedBy, s.unsettled, s.surveysEnded = found, found, missedBy, isUnsettled(found), number
	})
	return nil
}

func isUnsettled(survey connector.Survey) bool {
	for _, t := range survey {
		if t.Unsettled {
			return true
		}
	}
	return false
}

// followMissed queues a copy for each table whose migration a target with `repair: auto` has missed. It returns the
// other targets that have missed one, by table.
func (f *feed) followMissed(ctx context.Context) (missedBy map[string][]string, err error) {
	missedBy = map[string][]string{}
	for name, t := range f.store.allTables() {
		if t.Missed.Cause == "" || t.Asked {
			continue
		}
		var needsCopy bool
		missedBy[name], needsCopy = t.Missed.by(f.targets.Takers(ctx, name))
		if needsCopy && !t.isPending() && err == nil {
			err = f.Between(ctx, func() error { f.queueFallback(name); return nil })
		}
	}
	return missedBy, err
}

// by returns the takers that lack the migration until somebody acts, and whether another lacks it until a copy comes.
func (m missed) by(takers []Taker) (behind []string, needsCopy bool) {
	for _, t := range takers {
		switch {
		case m.Cause == "" || t.Migrates || t.ReseededAt > m.Index || slices.Contains(m.Repaired, t.Name):
		case t.Repairs:
			needsCopy = true
		default:
			behind = append(behind, t.Name)
		}
	}
	return behind, needsCopy
}

func (f *feed) queueFallback(name string) {
	if t, exists := f.store.table(name); exists && !t.isPending() {
		t.Copy = new(copyState)
		f.put(name, &t)
	}
}

// AddGaps marks the tables of a survey for which a target lacks what the source does not send.
func AddGaps(ctx context.Context, survey connector.Survey, targets Targets) {
	unsent := map[string]connector.Unsent{}
	for name, t := range survey {
		if t.Unsent != nil && t.Missing == nil {
			unsent[name] = *t.Unsent
		}
	}
	for name, gap := range targets.FindGaps(ctx, unsent) {
		t := survey[name]
		t.Missing = gap
		survey[name] = t
	}
}
