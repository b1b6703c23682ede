package player

import (
	"errors"
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/txlog"
)

// A rejection is a halt at an entry that the store refuses. Unlike after other halts, its position is still known.
type rejection struct {
	error
	entry *connector.Rejection
}

func (r rejection) Unwrap() error { return r.error }

func rejected(name string, r *connector.Rejection) error {
	remedy := strings.ReplaceAll(r.Remedy, connector.TargetName, words.Arg(name))
	if remedy == "" {
		remedy = fmt.Sprintf("It goes on once its store takes that entry. To see the entry: logplayer trace %d. "+
			"To pass it: logplayer target skip %s %[1]d", r.Index, words.Arg(name))
	}
	return rejection{problem.Halt(problem.Errorf("it rejected entry %d: %s", r.Index, r.Reason).Fix("%s", remedy)), r}
}

// withRemedy adds to the failed check of a target's position the command that fixes it.
func withRemedy(err error, name string, log txlog.Description) error {
	name = words.Arg(name)
	switch {
	case errors.Is(err, txlog.ErrTrimmed):
		return problem.Errorf("%w", err).
			Fix("Restore its store from a backup that has reached index %d, or go on without what it missed: logplayer target "+
				"seek %s %[1]d. With a source: logplayer target reseed %s", log.Base.Index(), name)
	case log.Base.Index() > 0:
		return problem.Errorf("%w", err).
			Fix("Otherwise restore its store from a backup that fits this log, or keep its data and go on from the log's end, or from an index that you "+
				"choose: logplayer target seek %s latest. With a source: logplayer target reseed %[1]s", name)
	}
	return problem.Errorf("%w", err).
		Fix("Otherwise keep its data and go on from the log's end, or from an index that you choose: logplayer target seek %s "+
			"latest. Or empty and rebuild it: logplayer target reseed %[1]s", name)
}
