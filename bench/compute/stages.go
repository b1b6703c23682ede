package compute

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/span"
)

// stages is the example: two daemons, two mappers and two reducers, each a process.
type stages struct {
	binary            string
	events, counts    *daemon
	mappers, reducers []*proc.Server
	// counted is an index of the events up to which all is known to be committed.
	counted uint64
}

func mapperName(i int) string { return fmt.Sprint("mapper-", i) }

func (r *run) withStages(ctx context.Context, f func(*feed) error) (err error) {
	dir, err := os.MkdirTemp(r.Dir, "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	s := &stages{binary: r.LogPlayer, reducers: proc.ReferenceShards(r.LogPlayer, dir, 2)}
	for _, reducer := range s.reducers {
		if err := reducer.Start(ctx); err != nil {
			return err
		}
		defer reducer.Kill()
	}
	s.counts, err = r.startDaemon(ctx, dir, "counts.yaml", s.reducers...)
	if err != nil {
		return err
	}
	defer s.counts.stop()
	for i := range 2 {
		mapper := proc.New(filepath.Join(r.Dir, "mapper"), "--name", mapperName(i), "--ads", r.adsFile, "--output", s.counts.Addr)
		if err := mapper.Start(ctx); err != nil {
			return err
		}
		defer mapper.Kill()
		s.mappers = append(s.mappers, mapper)
	}
	s.events, err = r.startDaemon(ctx, dir, "events.yaml", s.mappers...)
	if err != nil {
		return err
	}
	defer s.events.stop()
	feed, err := r.newFeed(ctx, s.events, s)
	if err != nil {
		return err
	}
	return f(feed)
}

// await waits for the mappers, and then for the reducers to have all that the mappers have appended
// by then. That may include later events, so it can only overstate a latency.
func (s *stages) await(ctx context.Context, index uint64) error {
	if index <= s.counted {
		return nil
	}
	if err := s.events.Wait(ctx, index); err != nil {
		return err
	}
	var appended uint64
	var mapped []uint64
	for i := range s.mappers {
		progress, err := s.counts.Progress(ctx, mapperName(i)+"/main")
		if err != nil {
			return err
		}
		position, err := span.ParsePosition(progress.Checkpoint)
		if err != nil {
			return err
		}
		appended, mapped = max(appended, progress.Index), append(mapped, position.Index())
	}
	s.counted = slices.Min(mapped)
	if s.counted < index {
		return fmt.Errorf("the mappers are at %v after a wait for %d", mapped, index)
	}
	return s.counts.Wait(ctx, appended)
}

func (s *stages) during(f func() error) (usage.Usage, error) {
	p := usage.Processes{Server: s.events.Pid(), Receivers: []int{s.counts.Pid()}}
	for _, server := range slices.Concat(s.mappers, s.reducers) {
		p.Receivers = append(p.Receivers, server.Pid())
	}
	return p.During(f)
}

func (s *stages) kill()                           { s.mappers[0].Kill() }
func (s *stages) start(ctx context.Context) error { return s.mappers[0].Start(ctx) }

func (s *stages) views(ctx context.Context) (views, error) {
	all := views{}
	for _, reducer := range s.reducers {
		lines, err := output(exec.CommandContext(ctx, s.binary, "dump", "--shard", reducer.Addr))
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(lines) {
			var row struct {
				Key   string
				Value int
			}
			if err := json.Unmarshal(line, &row); err != nil {
				return nil, err
			}
			all[row.Key] += row.Value
		}
	}
	return all, nil
}
