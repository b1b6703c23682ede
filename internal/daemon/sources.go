package daemon

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/internal/retry"
	"github.com/logplayer/logplayer/internal/source"
	"github.com/logplayer/logplayer/internal/words"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// openSources keeps those of the old setup that have not changed. The others are not started yet.
func (d *Daemon) openSources(old, next *setup) error {
	if next.writer == nil {
		return nil
	}
	for _, c := range next.Sources {
		s, _ := old.source(c.Name) // nil for a new one
		if s == nil || old.writer != next.writer || !reflect.DeepEqual(s.Config, c) {
			var err error
			if s, err = source.Open(c, next.writer, d.lackedColumns, d.logger); err != nil {
				return err
			}
		}
		next.sources = append(next.sources, s)
	}
	return nil
}

func (d *Daemon) lackedColumns(ctx context.Context, unsent map[string]pg.Unsent) map[string]error {
	return d.setup.Load().Lacks(ctx, unsent)
}

// switchSources stops the sources of one setup and starts those of the next, but for those of both.
func switchSources(old, next *setup) {
	for _, s := range old.sources {
		if !slices.Contains(next.sources, s) {
			s.Close()
		}
	}
	for _, s := range next.sources {
		if !slices.Contains(old.sources, s) {
			s.Start()
		}
	}
}

var errNoSource = errors.New("there is no source")

// errStandby marks what only the daemon that writes the log can do.
var errStandby = errors.New("this daemon is a standby")

func elsewhere(source string) error {
	return fmt.Errorf("source %s runs on the log's writer, and %w", source, errStandby)
}

func (s *setup) source(name string) (*source.Source, error) {
	if i := slices.IndexFunc(s.sources, func(each *source.Source) bool { return each.Name == name }); i >= 0 {
		return s.sources[i], nil
	}
	if s.writer == nil && slices.ContainsFunc(s.Sources, func(c source.Config) bool { return c.Name == name }) {
		return nil, elsewhere(name)
	}
	return nil, fmt.Errorf("%w named %q in the config. To list them: logplayer status", errNoSource, name)
}

// sourceOf returns the source whose tables a selector takes, or nil.
func (s *setup) sourceOf(selector span.Selector) (only *source.Source, err error) {
	for _, c := range s.Sources {
		if s.writer == nil && c.Feeds(selector) {
			return nil, elsewhere(c.Name)
		}
	}
	for _, each := range s.sources {
		if !each.Feeds(selector) {
			continue
		} else if only != nil {
			return nil, fmt.Errorf("both %s and %s feed it, and their snapshots would be at different indexes. Give each source a target of its own", only.Name, each.Name)
		}
		only = each
	}
	return only, nil
}

func (d *Daemon) waitForSource(ctx context.Context, name string) error {
	for {
		for d.setup.Load().writer != d.writer.Load() && ctx.Err() == nil { // a new writer's sources are about to start
			_ = retry.Sleep(ctx, 10*time.Millisecond, nil)
		}
		s, err := d.setup.Load().source(name)
		if err == nil {
			err = s.Wait(ctx)
		}
		if !errors.Is(err, source.ErrClosed) || ctx.Err() != nil {
			return d.nameWriter(ctx, err)
		}
	}
}

func (a action) recopy() (*pb.ActResponse, error) {
	s, err := a.setup.Load().source(a.GetName())
	if err != nil {
		return nil, err
	}
	tables, err := s.Resolve(a.GetTables())
	if err != nil {
		return nil, err
	}
	if !s.MustStartOver() {
		return described(true, "source %s copies %s again. Targets show a large table in part until its copy is through", s.Name, words.List(tables)),
			a.carryOut(0, func() error { return s.Recopy(tables) })
	}
	response := described(a.GetConfirmed(), "source %s starts over at %v: it replaces any slot named %s, and copies every table again, "+
		"so targets lose the rows that are not there. Changes and outbox messages since its last entry never arrive one by one", s.Name, s.URL, s.Slot)
	if !a.GetConfirmed() {
		return response, nil
	}
	return response, a.carryOut(0, s.StartOver)
}

func (a action) dropSource(ctx context.Context) (*pb.ActResponse, error) {
	s, err := a.setup.Load().source(a.GetName())
	if err != nil {
		return nil, fmt.Errorf("%w. For one that has left it, give a config that has it: logplayer source drop NAME --config FILE", err)
	}
	response := described(a.GetConfirmed(), "%s", s.DropEffect())
	if !a.GetConfirmed() {
		return response, nil
	}
	return response, a.carryOut(0, func() error { return s.Drop(ctx) })
}
