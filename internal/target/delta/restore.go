package delta

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/span"
)

// restoredID replaces the log id in the position of a table from which a RESTORE has removed rows. The position's
// timeline is then the version of the RESTORE, or 0 if the table's log has been cleaned up and a RESTORE is only
// suspected. Its index is that of the last entry left in the table, or 0 if that is unknown.
const restoredID = 0x0dd0dd0dd0dd0dd0

// ExplainMark implements connector.Marker.
func (*Store) ExplainMark(pos span.Position, log, target string) error {
	if pos.LogID() != restoredID {
		return nil
	}
	cause := problem.Errorf("version %d of its table is a RESTORE, which took out rows that it had been given", pos.Timeline())
	if pos.Timeline() == 0 {
		cause = problem.Errorf("other engines have changed its table's rows and cleaned up those commits, " +
			"so a RESTORE may have taken out rows that it had been given")
	}
	if pos.Index() > 0 {
		return cause.Fix("To get them again: logplayer target seek %s %d. "+
			"To go on without them, seek to the last index that you do not want", words.Arg(target), pos.Index())
	}
	return cause.Fix("To get them again: logplayer target seek %s INDEX, with max(_index) of the rows whose _log is %q. "+
		"If the table has no such column, take the txn logplayer/v1/index/%[2]s of the version that was restored. "+
		"Take 0 only if this log has no row left", words.Arg(target), log)
}

// A restore is a commit that has put the table's files back to an earlier version. It does not roll back txn
// actions, and only its commitInfo identifies it, which checkpoints leave out. So each of our commits records the
// effect of the restores before it, and opening a table reads all commits since our last one.
type restore struct {
	at, to  int64             // to is -1 if the commit does not say
	indexes map[string]uint64 // by log, as of that version, where known
	// suspected means that the commits up to this one have been cleaned up, and that one may have been a restore.
	suspected bool
}

// position returns the stored position, unless a restore has undone some of what that covers.
func (s *snapshot) position(log string) span.Position {
	stored, written, version := s.storedPosition(log), s.txnVersion(fencePrefix+log, -1), s.version
	for _, r := range slices.Backward(s.restores) {
		switch {
		case stored.IsEmpty() || r.at <= written:
			return stored
		case r.at > version: // undone by a later one
		case r.suspected:
			return span.NewPosition(restoredID, 0, 0, stored.Selector())
		case r.to < written:
			return span.NewPosition(restoredID, uint64(r.at), r.indexes[log], stored.Selector())
		default:
			version = r.to
		}
	}
	return stored
}

// restoredLogs returns the logs whose stored position a restore has made wrong.
func (s *snapshot) restoredLogs() []string {
	if len(s.restores) == 0 {
		return nil
	}
	return slices.DeleteFunc(s.logs(), func(log string) bool { return s.position(log) == s.storedPosition(log) })
}

func restoreIn(version int64, actions []action) (r restore, found bool) {
	for _, a := range actions {
		var info struct {
			Operation  string `json:"operation"`
			Parameters struct {
				Version jsontext.Value `json:"version"`
			} `json:"operationParameters"`
		}
		_ = json.Unmarshal(a.CommitInfo, &info) // a commitInfo may be any JSON
		if info.Operation == "RESTORE" {
			to, err := strconv.ParseInt(strings.Trim(string(info.Parameters.Version), `"`), 10, 64)
			if err != nil {
				to = -1
			}
			return restore{at: version, to: to, indexes: map[string]uint64{}}, true
		}
	}
	return r, false
}

// maxLookBack limits how many commits are read just to tell the operator which index to seek to.
const maxLookBack = 2000

// noteRestore adds a commit to the snapshot's restores, if it is one.
func (t *table) noteRestore(ctx context.Context, s *snapshot, version int64, actions []action) error {
	r, found := restoreIn(version, actions)
	if !found {
		return nil
	}
	for v := r.to; v >= max(r.to-maxLookBack, 0) && len(r.indexes) < len(s.logs()); v-- {
		earlier, err := t.readCommit(ctx, v)
		_, restored := restoreIn(v, earlier)
		if restored || errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
		for _, a := range earlier {
			if a.Txn == nil {
				continue
			}
			if log, ok := strings.CutPrefix(a.Txn.AppID, indexPrefix); ok && r.indexes[log] == 0 {
				r.indexes[log] = uint64(a.Txn.Version)
			}
		}
	}
	s.restores = append(s.restores, r)
	return nil
}

// lastOwnCommit returns the version of LogPlayer's last commit for any log, or -1.
func (s *snapshot) lastOwnCommit() int64 {
	last := int64(-1)
	for app, txn := range s.txns {
		if isFence(app) {
			last = max(last, txn.Version)
		}
	}
	return last
}

// dropOutdatedSuspicions forgets a suspected restore if a daemon has committed since. That daemon may have seen
// the commits that are now gone, and has stored any halt that they called for.
func (s *snapshot) dropOutdatedSuspicions() {
	last := s.lastOwnCommit()
	s.restores = slices.DeleteFunc(s.restores, func(r restore) bool { return r.suspected && r.at < last })
}

// findRestores looks for restores in the commits between our last one and the checkpoint.
func (t *table) findRestores(ctx context.Context, s *snapshot) error {
	last := s.lastOwnCommit()
	defer func() { slices.Reverse(s.restores) }()
	for v := s.version; last >= 0 && v > last; v-- {
		actions, err := t.readCommit(ctx, v)
		if errors.Is(err, fs.ErrNotExist) {
			if s.mayBeRestored() {
				s.restores = append(s.restores, restore{at: v, to: -1, suspected: true})
			}
			return nil
		} else if err != nil {
			return err
		}
		s.hasOtherWriter = s.hasOtherWriter || isOthersWrite(actions)
		if err := t.noteRestore(ctx, s, v, actions); err != nil {
			return err
		}
	}
	return nil
}
