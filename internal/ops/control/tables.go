package control

import (
	"context"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/record"
)

// CheckTable refuses to register a table whose records a target could not take, since the log would acknowledge them
// and the target would then halt.
func (ctl *Controller) CheckTable(ctx context.Context, w *writer.Writer, t record.Table) error {
	declared, err := w.Declared(t)
	if err != nil {
		return err
	}
	setup := ctl.Setup()
	for _, t := range declared {
		for _, target := range setup.Targets {
			checker, ok := connector.Ability[connector.TableChecker](setup.targets[target.Name].store)
			if !ok || !target.Selector.TakesTable(t.Name) {
				continue
			}
			if err := checker.CheckTable(ctx, t, w.WasRegistered(t.Name)); err != nil {
				return rpc.Conflict(fmt.Errorf("target %s could not take table %q: %w", target.Name, t.Name, err))
			}
		}
	}
	return nil
}

// CheckDrop refuses to drop a table that the next reload would register again.
func (ctl *Controller) CheckDrop(name string) error {
	if slices.ContainsFunc(ctl.Setup().Tables, func(t record.Table) bool { return t.Name == name }) {
		return rpc.Conflict(problem.Errorf("table %q stands in the config's `tables`", name).Fix("Take it out there, and reload"))
	}
	return nil
}
