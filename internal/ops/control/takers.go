package control

import (
	"context"
	"sync"
	"time"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/source"
	"github.com/logplayer/logplayer/span"
)

// sourceTargets is the source.Targets of a daemon. A source outlasts reloads, so each call asks the present setup.
type sourceTargets struct{ ctl *Controller }

func (s sourceTargets) FindGaps(ctx context.Context, unsent map[string]connector.Unsent) map[string]error {
	return s.ctl.Setup().takers.FindGaps(ctx, unsent)
}

func (s sourceTargets) LacksRowsAfterRename(table, former string) bool {
	return s.ctl.Setup().takers.LacksRowsAfterRename(table, former)
}

func (s sourceTargets) WantsOrigins(table string) bool {
	return s.ctl.Setup().takers.WantsOrigins(table)
}

func (s sourceTargets) Takers(ctx context.Context, table string) []source.Taker {
	takers := s.ctl.Setup().takers.Takers(ctx, table)
	for i, t := range takers {
		takers[i].ReseededAt = s.ctl.operator.ReseededAt(t.Name)
	}
	return takers
}

// AwaitNear gives up after a second, so that a slow target slows a copy and does not stop it. It does not wait for a
// paced store, which is behind by design.
func (s sourceTargets) AwaitNear(ctx context.Context, table string, near, index uint64) {
	if index == 0 {
		return
	}
	statuses, _ := s.ctl.player.Status() // while the log cannot be read, none is live
	var behind []string
	for _, t := range statuses {
		_, isPaced := connector.Ability[connector.Pacer](t.Store)
		isNear := t.State == player.Live || t.State == player.Recovering && t.Index >= near
		if isNear && t.Index < index && t.Selector.TakesTable(table) && !isPaced {
			behind = append(behind, t.Name)
		}
	}
	if behind != nil {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = s.ctl.player.Wait(ctx, index, behind) // the copy goes on either way
	}
}

// PrepareCopy passes over a target that is far behind, or that fails. That one does the same work at the copy's end.
func (s sourceTargets) PrepareCopy(ctx context.Context, schema span.Schema, structure []byte, index uint64) {
	statuses, _ := s.ctl.player.Status() // while the log cannot be read, none is live
	var preparing sync.WaitGroup
	defer preparing.Wait()
	for _, t := range statuses {
		preparer, ok := connector.Ability[connector.CopyPreparer](t.Store)
		if !ok || t.State != player.Live && t.State != player.Recovering || !t.Selector.TakesTable(schema.Table()) {
			continue
		}
		preparing.Go(func() {
			limited, cancel := context.WithTimeout(ctx, 5*time.Second)
			defer cancel()
			log, err := s.ctl.log.Describe(limited, 0)
			if err == nil && s.ctl.player.Wait(limited, index, []string{t.Name}) == nil {
				_ = preparer.PrepareCopy(ctx, log.Name, schema, structure)
			}
		})
	}
}
