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

	"github.com/logplayer/logplayer/internal/txlog"
	"github.com/logplayer/logplayer/span"
)

// A restore is a commit that has put the table's files back as they were. It leaves txn actions
// alone, and only its commitInfo tells of it, which checkpoints leave out. So every commit of ours
// writes down what the restores before it mean, and opening looks at all commits since our last.
type restore struct {
	at, to  int64             // to is -1 if the commit does not say
	indexes map[string]uint64 // by log, as of that version, where known
}

// position returns the stored position, unless a restore has undone some of what that covers.
func (s *snapshot) position(log string) span.Position {
	stored, written, version := s.stored(log), s.number(fencePrefix+log, -1), s.version
	for _, r := range slices.Backward(s.restores) {
		switch {
		case stored.IsEmpty() || r.at <= written:
			return stored
		case r.at > version: // undone by a later one
		case r.to < written:
			return span.NewPosition(txlog.RestoredID, uint64(r.at), r.indexes[log], stored.Selector())
		default:
			version = r.to
		}
	}
	return stored
}

// undone returns the logs whose stored position is untrue.
func (s *snapshot) undone() []string {
	if len(s.restores) == 0 {
		return nil
	}
	return slices.DeleteFunc(s.logs(), func(log string) bool { return s.position(log) == s.stored(log) })
}

func restoreIn(version int64, actions []action) (r restore, found bool) {
	for _, a := range actions {
		var info struct {
			Operation  string `json:"operation"`
			Parameters struct {
				Version jsontext.Value `json:"version"`
			} `json:"operationParameters"`
		}
		if _ = json.Unmarshal(a.CommitInfo, &info); info.Operation == "RESTORE" { // any JSON may be there
			to, err := strconv.ParseInt(strings.Trim(string(info.Parameters.Version), `"`), 10, 64)
			if err != nil {
				to = -1
			}
			return restore{version, to, map[string]uint64{}}, true
		}
	}
	return r, false
}

// maxLookBack bounds the commits that are read only to give the operator an index.
const maxLookBack = 2000

// noteRestore adds a commit to the snapshot's restores, if it is one.
func (t *table) noteRestore(ctx context.Context, s *snapshot, version int64, actions []action) error {
	r, found := restoreIn(version, actions)
	if !found {
		return nil
	}
	for v := r.to; v >= max(r.to-maxLookBack, 0) && len(r.indexes) < len(s.logs()); v-- {
		earlier, err := t.readCommit(ctx, v)
		if _, restored := restoreIn(v, earlier); restored || errors.Is(err, fs.ErrNotExist) {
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

// findRestores reads the commits that a checkpoint hides, back to our last.
func (t *table) findRestores(ctx context.Context, s *snapshot) error {
	last := int64(-1)
	for app, txn := range s.txns {
		if isFence(app) {
			last = max(last, txn.Version)
		}
	}
	defer func() { slices.Reverse(s.restores) }()
	for v := s.version; last >= 0 && v > last; v-- {
		actions, err := t.readCommit(ctx, v)
		if errors.Is(err, fs.ErrNotExist) {
			t.logger.Warn("other engines' commits have been cleaned up, so a RESTORE among them would go unnoticed", "from", last+1, "to", v)
			return nil
		} else if err != nil {
			return err
		}
		if err := t.noteRestore(ctx, s, v, actions); err != nil {
			return err
		}
	}
	return nil
}
