package player

import (
	"errors"
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/health"
	"github.com/logplayer/logplayer/internal/apply"
	"github.com/logplayer/logplayer/internal/txlog"
	"github.com/logplayer/logplayer/internal/words"
)

// A halt is an error that needs a person.
type halt struct{ error }

func (halt) Is(err error) bool { return err == health.ErrHalt }

// A rejection is a halt that leaves the position in no doubt.
type rejection struct {
	halt
	entry *apply.Rejection
}

func rejected(name string, r *apply.Rejection) error {
	remedy := strings.ReplaceAll(r.Remedy, apply.TargetName, words.Arg(name))
	if remedy == "" {
		remedy = fmt.Sprintf("It goes on once its store takes that entry. To see the entry: logplayer trace %d. "+
			"To pass it: logplayer target skip %s %[1]d", r.Index, words.Arg(name))
	}
	return rejection{halt{fmt.Errorf("it rejected entry %d: %s. %s", r.Index, r.Reason, remedy)}, r}
}

// withRemedy adds to the failed check of a target's position the command that mends it.
func withRemedy(err error, name string, log txlog.Description) error {
	restored, wasRestored := errors.AsType[txlog.Restored](err)
	switch name = words.Arg(name); {
	case wasRestored && restored.Index > 0:
		return fmt.Errorf("%w. To get them again: logplayer target seek %s %d. To go on without them, seek to the last index that you do not want", err, name, restored.Index)
	case wasRestored:
		return fmt.Errorf("%w. To get them again: logplayer target seek %s INDEX, with max(_index) of the rows whose _log is %q. "+
			"If the table has no such column, take the txn logplayer/v1/index/%s of the version that was restored. Take 0 only if this log has no row left", err, name, log.Name, log.Name)
	case errors.Is(err, txlog.ErrTrimmed):
		return fmt.Errorf("%w. Restore its store from a backup that has reached index %d, or go on without what it missed: "+
			"logplayer target seek %s %[2]d. With a source: logplayer target reseed %[3]s", err, log.Base.Index(), name)
	case log.Base.Index() > 0:
		return fmt.Errorf("%w. Otherwise restore its store from a backup that fits this log, or keep its data and go on from the log's end, or from an index that you choose: "+
			"logplayer target seek %s latest. With a source: logplayer target reseed %[2]s", err, name)
	}
	return fmt.Errorf("%w. Otherwise keep its data and go on from the log's end, or from an index that you choose: logplayer target seek %s latest. "+
		"Or empty and rebuild it: logplayer target reseed %[2]s", err, name)
}
