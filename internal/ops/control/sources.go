package control

import (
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

// openSources keeps those of the old setup that have not changed. The others are not started yet.
func (ctl *Controller) openSources(old, next *Setup) error {
	if next.writer == nil {
		return nil
	}
	for _, c := range next.Sources {
		s, _ := old.source(c.Name) // nil for a new one
		if s == nil || old.writer != next.writer || !reflect.DeepEqual(s.Config, c) {
			var err error
			s, err = source.Open(c, next.writer, ctl.findGaps, ctl.logger)
			if err != nil {
				return err
			}
		}
		next.Runners = append(next.Runners, s)
	}
	return nil
}

func (ctl *Controller) findGaps(ctx context.Context, unsent map[string]connector.Unsent) map[string]error {
	return ctl.Setup().FindGaps(ctx, unsent)
}

// switchSources stops the sources of one setup and starts those of the next, but for those of both.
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

func elsewhere(source string) error {
	return needsWriter{fmt.Errorf("source %s runs on the log's writer", source)}
}

// nameWriter completes such an error with the daemon to ask instead.
func (ctl *Controller) nameWriter(ctx context.Context, err error) error {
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
		return nil, elsewhere(name)
	}
	return nil, problem.Errorf("%w named %q in the config", errNoSource, name).Fix("To list them: logplayer status")
}

// sourceOf returns the source whose tables a selector takes, or nil.
func (s *Setup) sourceOf(selector span.Selector) (only *source.Runner, err error) {
	for _, c := range s.Sources {
		if s.writer == nil && c.Feeds(selector) {
			return nil, elsewhere(c.Name)
		}
	}
	for _, each := range s.Runners {
		if !each.Feeds(selector) {
			continue
		} else if only != nil {
			return nil, problem.Errorf("both %s and %s feed it, and their snapshots would be at different indexes", only.Name, each.Name).
				Fix("Give each source a target of its own")
		}
		only = each
	}
	return only, nil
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
			return ctl.nameWriter(ctx, err)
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
	if !s.MustStartOver() {
		return described(true, "source %s copies %s again. Targets show a large table in part until its copy is through", s.Name, words.List(tables)),
			a.carryOut(0, func() error { return s.Recopy(tables) })
	}
	response := described(a.GetConfirmed(), "%s", s.StartOverEffect())
	if !a.GetConfirmed() {
		return response, nil
	}
	return response, a.carryOut(0, s.StartOver)
}

func (a action) dropSource(ctx context.Context) (*pb.ActResponse, error) {
	s, err := a.Setup().source(a.GetName())
	if err != nil {
		return nil, problem.Errorf("%w", err).
			Fix("For one that has left it, give a config that has it: logplayer source drop NAME --config FILE")
	}
	response := described(a.GetConfirmed(), "%s", s.DropEffect())
	if !a.GetConfirmed() {
		return response, nil
	}
	return response, a.carryOut(0, func() error { return s.Drop(ctx) })
}
