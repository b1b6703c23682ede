package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/source"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// openSources fills in next.Runners. It reuses the old setup's runners that are unchanged, and does not start the new
// ones.
func (ctl *Controller) openSources(old, next *Setup) error {
	if next.writer == nil {
		return nil
	}
	for _, c := range next.Sources {
		s, _ := old.source(c.Name) // nil for a new one
		if s == nil || old.writer != next.writer || !reflect.DeepEqual(s.Config, c) {
			var err error
			s, err = source.Open(c, next.writer, sourceTargets{ctl}, ctl.logger)
			if err != nil {
				return err
			}
		}
		next.Runners = append(next.Runners, s)
	}
	return nil
}

// switchSources stops the old setup's sources and starts the next one's. A source that is in both keeps running.
func switchSources(old, next *Setup) {
	for _, s := range old.Runners {
		if !slices.Contains(next.Runners, s) {
			s.Close()
		}
	}
	for _, s := range next.Runners {
		if !slices.Contains(old.Runners, s) {
			s.Start()
		}
	}
}

var errNoSource = errors.New("there is no source")

// needsWriter is the error of a request that only the daemon which writes the log can serve.
type needsWriter struct{ error }

func sourceNeedsWriter(source string) error {
	return needsWriter{fmt.Errorf("source %s runs on the log's writer", source)}
}

// redirectToWriter adds the writer's address to a needsWriter error. It returns any other error as it is.
func (ctl *Controller) redirectToWriter(ctx context.Context, err error) error {
	if _, ok := errors.AsType[needsWriter](err); ok {
		return ctl.log.NoWriter(ctx, err)
	}
	return err
}

func (s *Setup) source(name string) (*source.Runner, error) {
	if i := slices.IndexFunc(s.Runners, func(each *source.Runner) bool { return each.Name == name }); i >= 0 {
		return s.Runners[i], nil
	}
	if s.writer == nil && slices.ContainsFunc(s.Sources, func(c source.Config) bool { return c.Name == name }) {
		return nil, sourceNeedsWriter(name)
	}
	return nil, problem.Errorf("%w named %q in the config", errNoSource, name).Fix("To list them: logplayer status")
}

// sourcesOf returns the sources whose tables a selector takes.
func (s *Setup) sourcesOf(selector span.Selector) ([]*source.Runner, error) {
	for _, c := range s.Sources {
		if s.writer == nil && c.Feeds(selector) {
			return nil, sourceNeedsWriter(c.Name)
		}
	}
	return slices.DeleteFunc(slices.Clone(s.Runners), func(r *source.Runner) bool { return !r.Feeds(selector) }), nil
}

// sourceOf returns the one such source, or nil.
func (s *Setup) sourceOf(selector span.Selector) (*source.Runner, error) {
	all, err := s.sourcesOf(selector)
	if len(all) > 1 {
		return nil, problem.Errorf("both %s and %s feed it, and their snapshots would be at different indexes", all[0].Name, all[1].Name).
			Fix("Have each source copy its tables again instead, with: logplayer source recopy")
	}
	return cmp.Or(all...), err
}

func (ctl *Controller) waitForSource(ctx context.Context, name string) error {
	for {
		for ctl.Setup().writer != ctl.log.CurrentWriter() && ctx.Err() == nil { // a new writer's sources are about to start
			_ = retry.Sleep(ctx, 10*time.Millisecond, nil)
		}
		s, err := ctl.Setup().source(name)
		if err == nil {
			err = s.Wait(ctx)
		}
		if !errors.Is(err, source.ErrClosed) || ctx.Err() != nil {
			return ctl.redirectToWriter(ctx, err)
		}
	}
}

func (a action) recopy() (*pb.ActResponse, error) {
	s, err := a.Setup().source(a.GetName())
	if err != nil {
		return nil, err
	}
	tables, err := s.TableNamesOf(a.GetTables())
	if err != nil {
		return nil, err
	}
	if _, hasNoCopy := s.Source.(connector.RecordSource); hasNoCopy && !s.MustStartOver() {
		return nil, fmt.Errorf("source %s has no table to copy, and nothing that it must start over for", s.Name)
	} else if !s.MustStartOver() {
		return actResponse(true, "source %s copies %s again. A store that does not migrate shows a large table in part until its copy is through", s.Name, words.List(tables)),
			a.audited(0, func() error { return s.Recopy(tables) })
	}
	response := actResponse(a.GetConfirmed(), "%s", s.StartOverEffect())
	if !a.GetConfirmed() {
		return response, nil
	}
	return response, a.audited(0, s.StartOver)
}

func (a action) dropSource(ctx context.Context) (*pb.ActResponse, error) {
	s, err := a.Setup().source(a.GetName())
	if errors.Is(err, errNoSource) {
		return nil, problem.Errorf("%w", err).
			Fix("For one that has left it, give a config that has it: logplayer source drop NAME --config FILE")
	} else if err != nil {
		return nil, err
	}
	response := actResponse(a.GetConfirmed(), "%s", s.DropEffect())
	if !a.GetConfirmed() {
		return response, nil
	}
	return response, a.audited(0, func() error { return s.Drop(ctx) })
}
