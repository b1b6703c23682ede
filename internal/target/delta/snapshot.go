package delta

import (
	"net/url"
	"time"

	"github.com/logplayer/logplayer/internal/driver/bucket"
)

// A snapshot is a table as of one version.
type snapshot struct {
	version    int64       // -1 if there is no table
	definition *definition // nil if there is no table
	txns       map[string]*txn
	files      map[string]*add // by decoded path, as are the tombstones
	tombstones map[string]*remove
	small      smallFiles
	rows       int64     // the total of the files' statistics
	restores   []restore // oldest first

	checkpointed int64 // the latest version that is known to have a checkpoint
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
			delete(s.tombstones, path)
			s.drop(path)
			s.files[path] = a.Add
			s.rows += a.Add.rows()
			s.small.add(a.Add)
		case a.Remove != nil:
			if a.Remove.DeletionTimestamp == 0 { // the field is optional, and 0 would make the tombstone expire at once
				a.Remove.DeletionTimestamp = time.Now().UnixMilli()
			}
			path := unescapePath(a.Remove.Path)
			s.drop(path)
			s.tombstones[path] = a.Remove
		}
	}
	s.version = version
	if s.definition == nil || p != was.protocol || m != was.metadata {
		s.definition = define(p, m)
	}
}

// drop takes a file out of the table, if it is there.
func (s *snapshot) drop(path string) {
	if a := s.files[path]; a != nil {
		delete(s.files, path)
		s.rows -= a.rows()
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
		if time.Since(time.UnixMilli(r.DeletionTimestamp)) > retention {
			delete(s.tombstones, path)
		}
	}
}

// writable reports whether there is a table, and LogPlayer knows how to write it.
func (s *snapshot) writable() bool { return s.definition != nil && s.definition.unwritable == nil }
