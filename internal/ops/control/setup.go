package control

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/source"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A Setup is a config with its stores open. It never changes.
type Setup struct {
	config.Config
	// Runners has one for each source, or none while this daemon does not write the log.
	Runners []*source.Runner

	targets map[string]openTarget // by name
	writer  *writer.Writer
	takers  *config.Takers
}

type openTarget struct {
	config.Target
	store connector.Store
}

// Target returns the config's target with a name.
func (s *Setup) Target(name string) (t config.Target, ok bool) {
	open, ok := s.targets[name]
	return open.Target, ok
}

// openTargets opens the targets' stores. It reuses a store of the old setup if its settings are unchanged, even if the
// target was renamed.
func (s *Setup) openTargets(old *Setup, openStore func(config.Target) (connector.Store, error)) error {
	// URLs that are shown alike may differ in what they hide, but then their places do.
	urlOf := func(t connector.Target) string { return fmt.Sprint(t, t.Places()) }
	byURL := map[string]openTarget{}
	for _, t := range old.targets {
		byURL[urlOf(t)] = t
	}
	s.targets = map[string]openTarget{}
	for _, t := range s.Targets {
		open, found := byURL[urlOf(t)]
		if !found || !reflect.DeepEqual(open.Target.Target, t.Target) {
			var err error
			open.store, err = openStore(t)
			if err != nil {
				return fmt.Errorf("target %s: %w", t.Name, err)
			}
		}
		s.targets[t.Name] = openTarget{t, open.store}
	}
	return nil
}

// openStore opens a target's store, and gives it what it asks for of the daemon.
func (ctl *Controller) openStore(t config.Target) (connector.Store, error) {
	store, err := t.Open(ctl.logger)
	if err != nil {
		return nil, err
	}
	if typer, ok := connector.Ability[connector.Typer](store); ok {
		typer.UseTables(ctl.registered)
	}
	if user, ok := connector.Ability[connector.ProgressUser](store); ok {
		user.UseProgress(progressKeeper{ctl, t.Places()[0]})
	}
	return store, nil
}

func (s *Setup) closeUnusedBy(other *Setup) (err error) {
	used := map[connector.Store]bool{}
	for _, t := range other.targets {
		used[t.store] = true
	}
	for _, t := range s.targets {
		if !used[t.store] {
			err = errors.Join(err, t.store.Close())
		}
	}
	return err
}

// createTables cannot be undone, so it comes last in a reload. The writer may be nil.
func (s *Setup) createTables(w *writer.Writer) error {
	for i := 0; w != nil && i < len(s.Tables); i++ {
		if _, _, err := w.CreateTable(s.Tables[i]); err != nil {
			return fmt.Errorf("tables: %w", err)
		}
	}
	return nil
}

func (s *Setup) sourceTables() (tables []string) {
	for _, c := range s.Sources {
		tables = append(tables, c.TableNames()...)
	}
	return tables
}

func (s *Setup) changesFrom(old *Setup) *pb.ReloadResponse {
	var changes pb.ReloadResponse
	for _, t := range s.Targets {
		if was, existed := old.targets[t.Name]; !existed {
			changes.Added = append(changes.Added, t.Name)
		} else if was.store != s.targets[t.Name].store || was.Hold != t.Hold || was.Repairs != t.Repairs || was.Selector.Fingerprint() != t.Selector.Fingerprint() {
			changes.Changed = append(changes.Changed, t.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(old.targets)) {
		if _, stays := s.targets[name]; !stays {
			changes.Removed = append(changes.Removed, name)
		}
	}
	for _, r := range s.Runners {
		if !slices.Contains(old.Runners, r) {
			changes.StartedSources = append(changes.StartedSources, r.Name)
		}
	}
	for _, r := range old.Runners {
		if _, err := s.source(r.Name); err != nil {
			changes.StoppedSources = append(changes.StoppedSources, r.Name)
		}
	}
	return &changes
}
