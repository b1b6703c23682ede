package delta

import (
	"net/url"
	"time"

	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/row/deletion"
)

// A snapshot is a table as of one version.
type snapshot struct {
	version    int64       // -1 if there is no table
	definition *definition // nil if there is no table
	txns       map[string]*txn
	files      map[string]*add    // by decoded path
	tombstones map[string]*remove // under keys that remove chooses
	small      smallFiles
	rows       int64     // the total of the files' statistics, less their deleted rows
	bytes      int64     // of the files
	restores   []restore // oldest first

	checkpointed int64 // the latest version that is known to have a checkpoint
	fileChanges  int   // the adds and removes since then
	// hasOtherWriter means that a commit has been read in which another engine changed rows.
	hasOtherWriter bool
	// keptFrom is the time before which the history has been cut short, if it has.
	keptFrom time.Time
	// anchor is the last log file that was applied to the snapshot. If it is missing or has changed, then either the
	// table was replaced, or the snapshot is too old to catch up from.
	anchor bucket.File
}

func newSnapshot() *snapshot {
	return &snapshot{version: -1, txns: map[string]*txn{}, files: map[string]*add{}, tombstones: map[string]*remove{}, small: newSmallFiles()}
}

// apply updates the snapshot with one commit, or one part of a checkpoint.
func (s *snapshot) apply(version int64, actions []action) {
	var was definition
	if s.definition != nil {
		was = *s.definition
	}
	p, m := was.protocol, was.metadata
	for _, a := range actions {
		switch {
		case a.Protocol != nil:
			p = a.Protocol
		case a.Metadata != nil:
			m = a.Metadata
		case a.Txn != nil:
			s.txns[a.Txn.AppID] = a.Txn
		case a.Add != nil:
			path := unescapePath(a.Add.Path)
			delete(s.tombstones, path+a.Add.Deleted.ID())
			s.drop(path)
			added := *a.Add
			added.storedRows = added.countStored()
			s.files[path] = &added
			s.rows, s.bytes = s.rows+added.rows(), s.bytes+added.Size
			s.small.add(&added)
			s.fileChanges++
		}
	}
	for _, a := range actions { // after the adds, which may give the same file another deletion vector
		if a.Remove != nil {
			s.remove(a.Remove)
		}
	}
	s.version = version
	if s.definition == nil || p != was.protocol || m != was.metadata {
		s.definition = define(p, m)
	}
}

// has reports whether the table has a file with just that deletion vector. The path is as an action spells it.
func (s *snapshot) has(path string, deleted *deletion.Descriptor) bool {
	a := s.files[unescapePath(path)]
	return a != nil && a.Deleted.ID() == deleted.ID()
}

// remove applies an action. A tombstone's use is to keep its files from being deleted. So of those that say only that a
// file has another deletion vector now, one for each file of vectors is enough, and a commit leaves about one of them
// instead of one for each file that it touches.
func (s *snapshot) remove(r *remove) {
	if r.DeletionTimestamp == 0 { // the field is optional, and 0 would make the tombstone expire at once
		r.DeletionTimestamp = time.Now().UnixMilli()
	}
	s.fileChanges++
	path := unescapePath(r.Path)
	if s.has(r.Path, r.Deleted) {
		s.drop(path)
	}
	switch {
	case s.files[path] == nil:
		s.tombstones[path+r.Deleted.ID()] = r
	case r.Deleted.File() != "":
		s.tombstones[r.Deleted.File()] = r
	}
}

// replacedBytes adds up the files whose rows have been changed, and that the history still has.
func (s *snapshot) replacedBytes() (bytes int64) {
	for _, r := range s.tombstones {
		if r.DataChange {
			bytes += r.Size
		}
	}
	return bytes
}

// knows reports whether a file is in the table, or was within its history.
func (s *snapshot) knows(a *add) bool {
	for _, r := range s.tombstones {
		if r.Path == a.Path {
			return true
		}
	}
	return s.files[unescapePath(a.Path)] != nil
}

// drop takes a file out of the table, if it is there.
func (s *snapshot) drop(path string) {
	if a := s.files[path]; a != nil {
		delete(s.files, path)
		s.rows, s.bytes = s.rows-a.rows(), s.bytes-a.Size
		s.small.remove(a)
	}
}

// unescapePath makes paths comparable, since engines differ in which characters they escape.
func unescapePath(path string) string {
	if plain, err := url.PathUnescape(path); err == nil {
		return plain
	}
	return path
}

// expireTombstones forgets the removed files that no reader may need any more.
func (s *snapshot) expireTombstones() {
	retention := s.definition.duration(fileRetention, 7*day)
	for path, r := range s.tombstones {
		if removed := time.UnixMilli(r.DeletionTimestamp); time.Since(removed) > retention || removed.Before(s.keptFrom) {
			delete(s.tombstones, path)
		}
	}
}

// writable reports whether there is a table, and LogPlayer knows how to write it.
func (s *snapshot) writable() bool { return s.definition != nil && s.definition.unwritable == nil }
