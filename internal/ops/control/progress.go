package control

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/connector"
)

// A progressKeeper is the connector.ProgressKeeper of one place. A store outlasts a rename of its target and a change
// of the log's writer, so each call asks for both afresh.
type progressKeeper struct {
	ctl   *Controller
	place string
}

func (k progressKeeper) Load() (connector.TargetProgress, error) {
	w, names := k.ctl.log.CurrentWriter(), *k.ctl.targetNames.Load()
	switch {
	case w == nil:
		return connector.TargetProgress{}, connector.ErrStandby
	case names[k.place] == "":
		return connector.TargetProgress{}, errors.New("its url is no longer in the config")
	}
	progress, moved, err := w.ClaimTarget(k.place, names)
	if moved && err == nil {
		k.ctl.logger.Info("a target has a new url, and goes on from where it was", "target", names[k.place], "index", progress.Position.Index())
	}
	return progress, err
}

func (k progressKeeper) Save(from, to connector.TargetProgress) error {
	w := k.ctl.log.CurrentWriter()
	if w == nil {
		return connector.ErrStandby
	}
	return w.SetTargetProgress(k.place, from, to)
}

// checkFeeds returns a needsWriter error if another daemon feeds one of the named targets, or of all if none is named.
// It waits for an election that this daemon may win.
func (ctl *Controller) checkFeeds(ctx context.Context, names ...string) error {
	for _, t := range ctl.Setup().Targets {
		if !connector.IsAtLeastOnce(t.Target) || len(names) > 0 && !slices.Contains(names, t.Name) {
			continue
		}
		if _, err := ctl.log.AwaitWriter(ctx); err != nil {
			return needsWriter{fmt.Errorf("target %s is fed by the log's writer", t.Name)}
		}
	}
	return nil
}

// isAtLeastOnce reports whether the config's target with a name is a connector.AtLeastOnce.
func (ctl *Controller) isAtLeastOnce(name string) bool {
	t, _ := ctl.Setup().Target(name)
	return connector.IsAtLeastOnce(t.Target)
}

// forgetProgress removes what the log keeps for a former target, so that another may have its name and start afresh.
func (ctl *Controller) forgetProgress(name string) error {
	if w := ctl.log.CurrentWriter(); w != nil {
		return w.ForgetTarget(name, *ctl.targetNames.Load())
	}
	return nil
}
