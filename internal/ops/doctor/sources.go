package doctor

import (
	"context"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/ops/coverage"
	"github.com/logplayer/logplayer/internal/source"
)

func (e *checker) checkSource(ctx context.Context, s exam.Report, src source.Config, log *logInfo) {
	stored := log.sources[src.Name]
	if stored.Halt != nil {
		s.Failed(fmt.Errorf("it is halted: %w", stored.Halt), "")
	}
	src.Check(ctx, &connector.SourceExam{
		Report: s, All: e.SourceConnectors(), NewLog: log.absent, Phase: stored.Phase, Tables: stored.Tables,
		Surveyed: func(survey connector.Survey) {
			e.checkTables(ctx, s, src, survey)
			// Asking only after a survey avoids a second timeout when the server is down.
			e.stores[src.Name] = identify(ctx, src.Source)
		},
	})
	if untaken := coverage.Untaken(config.Selectors(e.Targets), src.TableNames()); len(untaken) > 0 {
		s.Warn("no target takes "+words.List(untaken), "Add each to a target's `tables`, with its schema, unless another daemon delivers it")
	}
}

func (e *checker) checkTables(ctx context.Context, s exam.Report, src source.Config, survey connector.Survey) {
	source.AddGaps(ctx, survey, e.FindGaps)
	for _, name := range src.TableNames() {
		switch t := survey[name]; {
		case t.State != nil && t.State.Diverged != "":
			s.Failed(fmt.Errorf("table %s has diverged: %w", name, src.Divergence(name, t.State.Diverged, t.Gone)), "")
		case t.Missing != nil:
			s.Failed(fmt.Errorf("table %s: %w", name, t.Missing), "")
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
