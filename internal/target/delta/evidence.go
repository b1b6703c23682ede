package delta

import (
	"time"

	"github.com/cespare/xxhash/v2"
)

// A RESTORE is only visible in its own commit, which any engine may clean from the log. So each of our commits
// includes two txn actions as evidence, from which a later reader can tell that the commit has not been undone.
const (
	// rowCountApp has the number of the table's rows, which an OPTIMIZE does not change.
	rowCountApp = formatPrefix + "rows"
	// lastFileApp has the hash of the name of the last file that we added. Others' appends leave that file alone.
	lastFileApp = formatPrefix + "file"
)

func nameHash(a *add) int64 { return int64(xxhash.Sum64String(unescapePath(a.Path) + a.Deleted.ID())) }

// evidence returns those two txn actions for the next version, which will have the given actions.
func (s *snapshot) evidence(actions []action) []action {
	rows, file, removes := s.rows, int64(0), false
	for _, a := range actions {
		if a.Add != nil {
			rows, file = rows+a.Add.rows(), nameHash(a.Add)
		}
		if a.Remove != nil {
			rows, removes = rows-s.files[unescapePath(a.Remove.Path)].rows(), true
		}
	}
	if file == 0 && !removes {
		file = s.txnVersion(lastFileApp, 0)
	}
	now := time.Now().UnixMilli()
	return []action{{Txn: &txn{rowCountApp, rows, now}}, {Txn: &txn{lastFileApp, file, now}}}
}

// mayBeRestored reports whether there is no evidence that our last commit is still in effect. A table from an
// earlier release lacks the two txn actions, but a file with that commit's version in its name is evidence too.
func (s *snapshot) mayBeRestored() bool {
	if s.txnVersion(rowCountApp, -1) == s.rows {
		return false
	}
	file, last := s.txnVersion(lastFileApp, 0), s.lastOwnCommit()
	for path, a := range s.files {
		name, ours := parseName(path)
		if nameHash(a) == file || ours && name.version == last {
			return false
		}
	}
	return true
}
