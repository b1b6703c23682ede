package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/version"
	"github.com/logplayer/logplayer/internal/driver/bucket"
)

const logFolder = "_delta_log"

func paddedVersion(version int64) string { return fmt.Sprintf("%020d", version) }
func commitName(version int64) string    { return paddedVersion(version) + ".json" }
func logPath(name string) string         { return path.Join(logFolder, name) }

// versionOf returns the version that a file of the log belongs to.
func versionOf(name string) (int64, bool) {
	v, err := strconv.ParseInt(name[:min(len(name), 20)], 10, 64)
	return v, err == nil && len(name) > 20 && name[20] == '.'
}

// A table reads and appends to a Delta log. It is not safe for concurrent use.
type table struct {
	bucket bucket.Bucket
	*snapshot
	committedAt time.Time // of our last commit
	unsynced    bool      // the snapshot has commits that are not known to be durable
}

func (t *table) readCommit(ctx context.Context, version int64) ([]action, error) {
	data, err := t.bucket.Get(ctx, logPath(commitName(version)))
	if err != nil {
		return nil, err
	}
	actions, err := decodeActions(data)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", logPath(commitName(version)), err)
	}
	return actions, nil
}

// refresh brings the snapshot up to the table's latest version. It returns an error if we must not write the
// table.
func (t *table) refresh(ctx context.Context) error {
	usable, err := t.canCatchUp(ctx)
	if err != nil {
		return err
	}
	if !usable {
		if err := t.load(ctx); err != nil {
			return err
		}
	}
	if err := t.catchUp(ctx, t.snapshot); err != nil {
		return err
	}
	if t.unsynced {
		if err := t.bucket.Sync(ctx, logFolder); err != nil {
			return err
		}
		t.unsynced = false
	}
	if app, found := t.laterFormat(); found {
		return problem.Halt(problem.Errorf("a later release of LogPlayer has written the table's %q", app).Fix("Upgrade this one"))
	} else if t.definition != nil && t.definition.unwritable != nil {
		return problem.Halt(t.definition.unwritable)
	}
	return nil
}

// canCatchUp reports whether applying later commits is enough to bring the snapshot up to date.
func (t *table) canCatchUp(ctx context.Context) (bool, error) {
	if t.snapshot == nil || t.anchor.Name == "" {
		return false, nil
	}
	if t.definition.unwritable != nil { // we may have misread its files, so any new commit means loading it again
		if _, err := t.bucket.Stat(ctx, logPath(commitName(t.version+1))); !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
	}
	now, err := t.bucket.Stat(ctx, logPath(t.anchor.Name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return now == t.anchor, err
}

func (t *table) catchUp(ctx context.Context, s *snapshot) (err error) {
	for before := s.version; ; {
		actions, err := t.readCommit(ctx, s.version+1)
		switch {
		case errors.Is(err, fs.ErrNotExist) && s.version == before:
			return nil
		case errors.Is(err, fs.ErrNotExist):
			s.anchor, err = t.bucket.Stat(ctx, logPath(commitName(s.version)))
			return err
		case err == nil:
			err = t.noteRestore(ctx, s, s.version+1, actions)
		}
		if err != nil {
			return err
		}
		s.apply(s.version+1, actions)
		t.unsynced, s.hasOtherWriter = true, s.hasOtherWriter || isOthersWrite(actions)
	}
}

// load reads the latest checkpoint, and the commits after it.
func (t *table) load(ctx context.Context) error {
	listed, err := t.listFromCheckpoint(ctx)
	if err != nil {
		return err
	}
	s := newSnapshot()
	if parts := latestCheckpoint(listed); parts != nil {
		if err := t.readCheckpoint(ctx, s, parts); err != nil {
			return err
		}
		if err := t.findRestores(ctx, s); err != nil {
			return err
		}
	}
	if err := t.catchUp(ctx, s); err != nil {
		return err
	}
	s.dropOutdatedSuspicions()
	for _, f := range listed {
		if v, ok := versionOf(f.Name); ok && v > s.version && (f.Name == commitName(v) || isCheckpoint(f.Name)) {
			gap := problem.Errorf("the table's log has %s, but neither version %d nor a later checkpoint in the classic form", f.Name, s.version+1)
			return problem.Halt(gap.Fix("If it has the feature v2Checkpoint, drop that; otherwise restore the missing files"))
		}
	}
	t.snapshot = s
	return nil
}

// commit writes the next version, with the actions that build returns for the latest snapshot. If another writer
// takes that version first, it calls build again.
func (t *table) commit(ctx context.Context, operation string, build func() ([]action, error)) error {
	for {
		if err := t.refresh(ctx); err != nil {
			return err
		}
		actions, err := build()
		if err != nil {
			return err
		}
		actions = slices.Concat([]action{commitInfo(operation, actions)}, actions, t.haltActions(actions), t.historyActions(), t.evidence(actions))
		data, err := encodeActions(actions)
		if err != nil {
			return err
		}
		name := logPath(commitName(t.version + 1))
		if err := t.bucket.Create(ctx, name, data); errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return err
		}
		if err := t.checkAnchor(ctx); err != nil {
			t.anchor = bucket.File{}
			return err
		}
		t.apply(t.version+1, actions)
		t.restores, t.committedAt = nil, time.Now()
		t.anchor, _ = t.bucket.Stat(ctx, name) // if this fails, the next refresh loads the table again
		return nil
	}
}

// checkAnchor verifies that the version just written was free because it was the next one. It would also be free
// if this writer had been paused until a cleanup deleted that version. Cleanups delete the oldest files first, so
// in that case the anchor is gone too.
func (t *table) checkAnchor(ctx context.Context) error {
	now, err := t.bucket.Stat(ctx, logPath(cmp.Or(t.anchor.Name, lastCheckpointName)))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if now != t.anchor {
		return errors.New("the table's log was cleaned up or replaced during a commit")
	}
	return nil
}

// haltActions returns the actions that store a halt for each log that a restore has affected, unless the given
// actions already set that log's position.
func (t *table) haltActions(actions []action) (halts []action) {
	for _, log := range t.restoredLogs() {
		if !slices.ContainsFunc(actions, func(a action) bool { return a.Txn != nil && a.Txn.AppID == fencePrefix+log }) {
			halts = append(halts, t.positionActions(log, t.position(log))...)
		}
	}
	return halts
}

func commitInfo(operation string, actions []action) action {
	return action{CommitInfo: mustMarshal(map[string]any{
		"timestamp":           time.Now().UnixMilli(),
		"operation":           operation,
		"operationParameters": struct{}{},
		"engineInfo":          "LogPlayer/" + version.String(),
		"isBlindAppend":       !slices.ContainsFunc(actions, func(a action) bool { return a.Remove != nil }),
	})}
}
