package control

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// CheckTable refuses to register a table whose records a target could not take, since the log would acknowledge them
// and the target would then halt.
func (ctl *Controller) CheckTable(ctx context.Context, w *writer.Writer, t record.Table) error {
	return ctl.Setup().checkTable(ctx, w, t)
}

func (s *Setup) checkTable(ctx context.Context, w *writer.Writer, t record.Table) error {
	declared, err := w.Declared(t)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	for _, t := range declared {
		schema, err := t.Schema()
		if err != nil {
			return rpc.Invalid(err)
		}
		if present, _ := w.Table(t.Name); present.ID() == schema.ID() {
			continue
		}
		for _, target := range s.Targets {
			checker, ok := connector.Ability[connector.TableChecker](s.targets[target.Name].store)
			if !ok || !target.Selector.TakesTable(t.Name) {
				continue
			}
			if err := checker.CheckTable(ctx, schema, w.WasRegistered(t.Name)); err != nil {
				return rpc.Conflict(fmt.Errorf("target %s could not take table %q: %w", target.Name, t.Name, err))
			}
		}
	}
	return nil
}

// checkTimeout is how long the targets have to answer. One that does not has nothing against a table.
const checkTimeout = 5 * time.Second

// checkTables returns an error if the log or a target would refuse one of the config's tables.
func (s *Setup) checkTables(ctx context.Context) error {
	for i := 0; s.writer != nil && i < len(s.Tables); i++ {
		if err := s.checkTable(ctx, s.writer, s.Tables[i]); err != nil {
			return fmt.Errorf("tables: %w", err)
		}
	}
	return nil
}

// registered returns a table's present schema, if this daemon writes the log.
func (ctl *Controller) registered(table string) (span.Schema, bool) {
	w := ctl.log.CurrentWriter()
	if w == nil {
		return span.Schema{}, false
	}
	schema, err := w.Table(table)
	return schema, err == nil
}

// CheckDrop refuses to drop a table that the next reload would register again.
func (ctl *Controller) CheckDrop(name string) error {
	if slices.ContainsFunc(ctl.Setup().Tables, func(t record.Table) bool { return t.Name == name }) {
		return rpc.Conflict(problem.Errorf("table %q stands in the config's `tables`", name).Fix("Take it out there, and reload"))
	}
	return nil
}
