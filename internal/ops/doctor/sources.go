package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/deliver/opstate"
	"github.com/logplayer/logplayer/internal/ops/coverage"
	"github.com/logplayer/logplayer/internal/source"
)

func (e *checker) checkSource(ctx context.Context, s exam.Report, src source.Config, log *logInfo) {
	stored := log.sources[src.Name]
	if stored.Halt != nil {
		s.Failed(fmt.Errorf("it is halted: %w", stored.Halt), "")
	}
	takers := config.NewTakers(e.Targets)
	e.sourceTables[src.Name] = src.TableNames()
	src.Check(ctx, &connector.SourceExam{
		Report: s, All: e.SourceConnectors(), NewLog: log.absent, Phase: stored.Phase, Tables: stored.Tables,
		NeedsWholeRows: func(table string, p connector.Placement) string {
			return source.NeedsWholeRows(takers.Takers(ctx, table), p)
		},
		Surveyed: func(survey connector.Survey) {
			e.sourceTables[src.Name] = slices.Sorted(maps.Keys(survey))
			e.checkTables(ctx, s, src, stored, survey, takers)
			// Asking only after a survey avoids a second timeout when the server is down.
			e.stores[src.Name] = identify(ctx, src.Source)
		},
	})
	if untaken := coverage.Untaken(config.Selectors(e.Targets), e.sourceTables[src.Name]); len(untaken) > 0 {
		s.Warn("no target takes "+words.List(untaken), "Add each to a target's `tables`, with its schema, unless another daemon delivers it")
	}
}

func (e *checker) checkTables(ctx context.Context, s exam.Report, src source.Config, stored source.Stored, survey connector.Survey, takers *config.Takers) {
	source.AddGaps(ctx, survey, takers)
	reseededAt := opstate.ReadReseeds(e.Data)
	for _, name := range e.sourceTables[src.Name] {
		some := takers.Takers(ctx, name)
		for i, t := range some {
			some[i].ReseededAt = reseededAt[t.Name]
		}
		if err := stored.Divergence(name, survey[name].ChangedRows, some); err != nil {
			s.Failed(fmt.Errorf("table %s has diverged: %w", name, err), "")
		} else if err := survey[name].Missing; err != nil {
			s.Failed(fmt.Errorf("table %s: %w", name, err), "")
		}
		if err := survey[name].Warning; err != nil {
			s.Warn(problem.Split(fmt.Errorf("table %s: %w", name, err)))
		}
	}
}

// identify returns a store's identity, or "" if it has none or cannot be reached. The endpoint's own check reports any
// failure.
func identify(ctx context.Context, endpoint connector.Endpoint) (store string) {
	if identifier, ok := endpoint.(connector.Identifier); ok {
		ctx, cancel := context.WithTimeout(ctx, exam.Timeout)
		defer cancel()
		store, _ = identifier.Identify(ctx)
	}
	return store
}
