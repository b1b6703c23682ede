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
)

const (
	cleanupInterval = time.Hour
	// pauseAfterFailure keeps a lasting fault from flooding the daemon's log.
	pauseAfterFailure = time.Minute
)

// maintain compacts, checkpoints and cleans up the table after commits, until the store is closed. Delivery does
// not depend on any of it.
func (s *Store) maintain(files bucket.Bucket, logger *slog.Logger) {
	ctx := s.lifetime
	var cleanedUp time.Time
	wait := cleanupInterval
	for err := s.committed.Wait(ctx); err == nil; err = retry.Sleep(ctx, min(wait, cleanupInterval), s.committed) {
		var failure error
		wait, failure = s.compact(ctx, wait == 0)
		failure = errors.Join(failure, s.checkpoint(ctx, files))
		if time.Since(cleanedUp) >= cleanupInterval {
			s.spare.Store(nil) // a burst of writes may have made their buffers large
			cleanedUp = time.Now()
			failure = errors.Join(failure, s.deleteOrphans(ctx, files), s.trimLog(ctx, files))
		}
		if failure != nil && ctx.Err() == nil {
			logger.Warn("the upkeep of a Delta table failed, and will be tried again", "error", failure)
			_ = retry.Sleep(ctx, pauseAfterFailure, nil) // the loop's own wait notices if the store is closed
		}
	}
}

func (s *Store) checkpoint(ctx context.Context, files bucket.Bucket) error {
	var of *snapshot
	var version int64
	var actions []action
	err := s.withTable(ctx, func(t *table) error {
		if t.writable() && t.checkpointDue() {
			of, version, actions = t.snapshot, t.version, t.state()
		}
		return nil
	})
	if err != nil || of == nil {
		return err
	}
	if err := writeCheckpoint(ctx, files, version, actions); err != nil {
		return err
	}
	return s.withTable(ctx, func(*table) error {
		of.checkpointed = version
		return nil
	})
}

// deleteOrphans deletes our data files that are in no version within the table's retention, and can never be
// committed.
func (s *Store) deleteOrphans(ctx context.Context, files bucket.Bucket) error {
	listed, err := files.List(ctx, "", filePrefix, "")
	if err != nil {
		return err
	}
	err = s.withTable(ctx, func(t *table) error {
		if err := t.refresh(ctx); err != nil || !t.writable() {
			listed = nil
			return err
		}
		listed = t.orphans(listed)
		return nil
	})
	for i := 0; err == nil && i < len(listed); i++ {
		err = files.Delete(ctx, listed[i].Name)
	}
	return errors.Join(err, files.RemoveTempFiles(ctx, ""), files.RemoveTempFiles(ctx, logFolder))
}

func (s *snapshot) orphans(listed []bucket.File) []bucket.File {
	s.expireTombstones()
	needed := map[string]bool{} // by base name, since another engine may have rewritten our paths as absolute ones
	for p := range s.files {
		needed[path.Base(p)] = true
	}
	for p := range s.tombstones {
		needed[path.Base(p)] = true
	}
	fences := map[string]int64{}
	for app, t := range s.txns {
		if isFence(app) {
			fences[s.ownerID(app, 0)], fences[s.ownerID(app, 1)] = t.Version, t.Version
		}
	}
	return slices.DeleteFunc(listed, func(f bucket.File) bool {
		name, ours := parseName(f.Name)
		fence, known := fences[name.owner]
		return !ours || !known || fence < name.version || needed[f.Name]
	})
}

// trimLog deletes the log's files before the latest checkpoint that is older than the table's retention.
func (s *Store) trimLog(ctx context.Context, files bucket.Bucket) error {
	var d *definition
	err := s.withTable(ctx, func(t *table) error {
		if t.writable() && t.definition.Configuration[logCleanup] != "false" && len(t.restoredLogs()) == 0 {
			d = t.definition
		}
		return nil
	})
	if err != nil || d == nil {
		return err
	}
	listed, err := files.List(ctx, logFolder, "0", "")
	if err != nil {
		return err
	}
	for _, f := range d.expired(listed) {
		if err := files.Delete(ctx, logPath(f.Name)); err != nil {
			return err
		}
	}
	return nil
}

// expired returns the log files that may be deleted, in the order in which they must be.
func (d *definition) expired(listed []bucket.File) []bucket.File {
	retention := d.duration(logRetention, 30*day)
	old := slices.DeleteFunc(listed, func(f bucket.File) bool { return time.Since(f.Modified) <= retention })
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
