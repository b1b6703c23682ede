package delta

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/row/deletion"
)

const (
	cleanupInterval = time.Hour
	// pauseAfterFailure keeps a lasting fault from flooding the daemon's log.
	pauseAfterFailure = time.Minute
)

// maintain compacts, checkpoints and cleans up the table after commits, until the store is closed. Delivery does
// not depend on any of it.
func (s *Store) maintain(logger *slog.Logger) {
	ctx := s.lifetime
	var cleanup time.Time // when the next is due
	wait := cleanupInterval
	for err := s.committed.Wait(ctx); err == nil; err = retry.Sleep(ctx, min(wait, time.Until(cleanup)), s.committed) {
		var failure error
		wait, failure = s.compact(ctx, wait == 0)
		failure = errors.Join(failure, s.checkpoint(ctx))
		pause, err := s.pauseBetweenCleanups(ctx)
		if latest := time.Now().Add(pause); cleanup.After(latest) { // commits have come again
			cleanup = latest
		}
		if err == nil && !time.Now().Before(cleanup) {
			if pause == cleanupInterval {
				s.spare.Store(nil) // a burst of writes may have made their buffers large
			}
			cleanup = time.Now().Add(pause)
			failure = errors.Join(failure, s.trimLog(ctx), s.deleteOrphans(ctx))
		}
		if failure != nil && ctx.Err() == nil {
			logger.Warn("the upkeep of a Delta table failed, and will be tried again", "error", failure)
			_ = retry.Sleep(ctx, pauseAfterFailure, nil) // the loop's own wait notices if the store is closed
		}
	}
}

// pauseBetweenCleanups is a part of the table's history, for as long as our commits are still leaving that.
func (s *Store) pauseBetweenCleanups(ctx context.Context) (pause time.Duration, err error) {
	pause = cleanupInterval
	err = s.withTable(ctx, func(t *table) error {
		if t.writable() {
			if history := min(t.shortestHistory(), day); time.Since(t.committedAt) < 2*history {
				pause = min(max(history/4, time.Second), cleanupInterval)
			}
		}
		return nil
	})
	return pause, err
}

func (s *Store) checkpoint(ctx context.Context) error {
	var of *snapshot
	var version int64
	var actions []action
	err := s.withTable(ctx, func(t *table) error {
		if t.writable() && t.checkpointDue() {
			of, version, actions = t.snapshot, t.version, t.state()
			t.fileChanges = 0
		}
		return nil
	})
	if err != nil || of == nil {
		return err
	}
	if err := writeCheckpoint(ctx, s.files, version, actions); err != nil {
		return err
	}
	return s.withTable(ctx, func(*table) error {
		of.checkpointed = version
		return nil
	})
}

// deleteOrphans deletes our files that are in no version within the table's history, and can never be committed.
func (s *Store) deleteOrphans(ctx context.Context) error {
	listed, err := s.files.List(ctx, "", filePrefix, "")
	if err == nil && s.Latest {
		var vectors []bucket.File
		vectors, err = s.files.List(ctx, "", deletion.FilePrefix, "")
		listed = append(listed, vectors...)
	}
	if err != nil {
		return err
	}
	err = s.withTable(ctx, func(t *table) error {
		if err := t.refresh(ctx); err != nil || !t.writable() {
			listed = nil
			return err
		}
		copied, err := t.readCopy(ctx)
		if errors.Is(err, errCopyLost) { // the next delivery says so
			err = nil
		}
		listed = t.orphans(listed, copied)
		return err
	})
	for i := 0; err == nil && i < len(listed); i++ {
		err = s.files.Delete(ctx, listed[i].Name)
	}
	return errors.Join(err, s.files.RemoveTempFiles(ctx, ""), s.files.RemoveTempFiles(ctx, logFolder))
}

// orphans returns the files that may go. The copy may be nil.
func (s *snapshot) orphans(listed []bucket.File, copied *draft) []bucket.File {
	s.expireTombstones()
	needed := map[string]bool{copyName(s.copyID()): true}
	need := func(file string, deleted *deletion.Descriptor) {
		// By base name, since another engine may have rewritten our paths as absolute ones.
		needed[path.Base(unescapePath(file))], needed[deleted.File()] = true, true
	}
	for _, a := range s.files {
		need(a.Path, a.Deleted)
	}
	for _, r := range s.tombstones {
		need(r.Path, r.Deleted)
	}
	if copied != nil {
		for _, a := range copied.files {
			need(a.Path, a.Deleted)
		}
	}
	fences := map[string]int64{}
	for app, t := range s.txns {
		if isFence(app) {
			fences[s.ownerID(app, 0)], fences[s.ownerID(app, 1)] = t.Version, t.Version
		}
	}
	return slices.DeleteFunc(listed, func(f bucket.File) bool {
		if version, ours := versionAimedAt(f.Name); ours {
			return version > s.version || needed[f.Name]
		}
		name, ours := parseName(f.Name)
		fence, known := fences[name.owner]
		return !ours || !known || fence < name.version || needed[f.Name]
	})
}

// trimLog decides how far back the history reaches, and deletes the log's files before the latest checkpoint that is
// older than that.
func (s *Store) trimLog(ctx context.Context) error {
	listed, err := s.files.List(ctx, logFolder, "0", "")
	if err != nil {
		return err
	}
	var expired []bucket.File
	err = s.withTable(ctx, func(t *table) error {
		if !t.writable() || len(t.restoredLogs()) > 0 {
			return nil
		}
		if t.cutsHistory() {
			if err := t.findLostWrite(ctx, listed); err != nil {
				return err
			}
		}
		t.cutHistory(listed)
		if t.definition.Configuration[logCleanup] != "false" {
			expired = t.definition.expired(listed, t.keptFrom)
		}
		return nil
	})
	for i := 0; err == nil && i < len(expired); i++ {
		err = s.files.Delete(ctx, logPath(expired[i].Name))
	}
	return err
}

// expired returns the log files that may be deleted, in the order in which they must be.
func (d *definition) expired(listed []bucket.File, keptFrom time.Time) []bucket.File {
	retention := d.duration(logRetention, 30*day)
	old := slices.DeleteFunc(listed, func(f bucket.File) bool { return time.Since(f.Modified) <= retention && !f.Modified.Before(keptFrom) })
	parts := latestCheckpoint(old)
	if parts == nil {
		return nil
	}
	// The history from before a feature was dropped must be deleted completely or not at all, and its commits
	// before its checkpoints. Otherwise the oldest files come first, so that the remaining log has no gap.
	kept, _ := versionOf(parts[0].Name)
	protected := d.protectedVersions()
	if kept < protected {
		return nil
	}
	var first, rest []bucket.File
	for _, f := range old {
		switch v, ok := versionOf(f.Name); {
		case !ok || v >= kept:
		case v < protected && !isCheckpoint(f.Name):
			first = append(first, f)
		default:
			rest = append(rest, f)
		}
	}
	return append(first, rest...)
}

// protectedVersions returns the version before which checkpoints are protected. If the table's property
// cannot be read, all are.
func (d *definition) protectedVersions() int64 {
	if !slices.Contains(d.WriterFeatures, protectionFeature) {
		return 0
	}
	version, err := strconv.ParseInt(cmp.Or(d.Configuration[protectedBefore], "0"), 10, 64)
	if err != nil {
		return math.MaxInt64
	}
	return version
}
