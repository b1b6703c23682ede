package delta

import (
	"time"

	"github.com/cespare/xxhash/v2"
)

// A RESTORE shows only in its own commit, which any engine may clean from the log. So each of our commits
// leaves two txn actions, by which a later reader can tell that it has not been undone.
const (
	// rowsWitness has the number of the table's rows, which an OPTIMIZE does not change.
	rowsWitness = formatPrefix + "rows"
	// fileWitness has the hash of the name of the last file that we added. Others' appends leave that file alone.
	fileWitness = formatPrefix + "file"
)

func nameHash(path string) int64 { return int64(xxhash.Sum64String(path)) }

// witnesses returns those for the next version, which has the actions.
func (s *snapshot) witnesses(actions []action) []action {
	rows, file, removes := s.rows, int64(0), false
	for _, a := range actions {
		if a.Add != nil {
			rows, file = rows+a.Add.rows(), nameHash(a.Add.Path)
		}
		if a.Remove != nil {
			rows, removes = rows-s.files[decoded(a.Remove.Path)].rows(), true
		}
	}
	if file == 0 && !removes {
		file = s.number(fileWitness, 0)
	}
	now := time.Now().UnixMilli()
	return []action{{Txn: &txn{rowsWitness, rows, now}}, {Txn: &txn{fileWitness, file, now}}}
}

// mayBeRestored reports whether nothing shows that our last commit stands. A table of an earlier release
// has no witnesses, but a file whose name has that commit's version shows it too.
func (s *snapshot) mayBeRestored() bool {
	if s.number(rowsWitness, -1) == s.rows {
		return false
	}
	file, last := s.number(fileWitness, 0), s.lastOwnCommit()
	for path := range s.files {
		name, ours := parseName(path)
		if nameHash(path) == file || ours && name.version == last {
			return false
		}
	}
	return true
}
