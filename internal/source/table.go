package source

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/span"
)

// A tableState is stored as one JSON object with the members of its detail. A table goes through these stages:
//
//	stale   Its changes are left out, and targets keep its last right state. A new table starts here.
//	queued  The source has defined it anew, and its copy waits for a worker.
//	begun   Its changes go to the copy, beside the copied rows.
//	live    Its changes go to the table.
//
// A live table may also be queued and begun, when an operator asks or a store needs a copy in place of an alter.
type tableState struct {
	Placement connector.Placement `json:"placement"`
	Diverged  string              `json:"diverged,omitempty"`
	Schema    uint64              `json:"schema,omitempty"`
	// Shown is the schema of the table that targets show, or 0 for none.
	Shown uint64 `json:"shown,omitempty"`
	Stale string `json:"stale,omitempty"`
	// Asked means that its next copy is for every target. Replaced is as in span.Alteration. Both last until a copy ends.
	Asked    bool       `json:"asked,omitempty"`
	Replaced bool       `json:"replaced,omitempty"`
	Copy     *copyState `json:"copy,omitempty"`
	Missed   missed     `json:"missed,omitzero"`
	// Partitions are stale, although the rest of the table is not. They are copied in turn.
	Partitions []connector.StalePartition `json:"partitions,omitempty"`
	// Refilling means that the stores which get a FallbackCopy have been emptied, and lack rows until a copy ends.
	Refilling bool `json:"refilling,omitempty"`
	// Lacking has the hashes of the keys whose rows some targets lack, since those were left out.
	Lacking []uint64 `json:"lacking,omitempty"`
	// Generation rises whenever its rows in targets change by anything but the stream.
	Generation uint64 `json:"generation,omitempty"`

	detail connector.TableDetail
}

// A copyState is how far a copy has come. It is replaced, and never changed.
type copyState struct {
	// Kind is NoCopy until it has begun.
	Kind span.Copy `json:"kind,omitempty"`
	// Partition is set for a PartitionCopy.
	Partition uint32 `json:"partition,omitempty"`
	// The log has the rows up to the key After, or with Read those of every range.
	After []byte `json:"after"`
	Read  bool   `json:"read,omitempty"`
	// Again has the keys to read again, since a partial put has moved a row there that the copy may have lacked.
	Again [][]byte `json:"again,omitempty"`
	// For has the targets with `repair: auto` that took the table when it began.
	For []string `json:"for,omitempty"`
	// Outdated means that stores which do not migrate have missed something since it began.
	Outdated bool      `json:"outdated,omitempty"`
	Rows     uint64    `json:"rows,omitempty"`
	Omitted  omissions `json:"omitted,omitzero"`
}

// missed is the latest migration after which a store that does not migrate has wrong rows.
type missed struct {
	Cause string `json:"cause"`
	// Index is one before which it did not happen. A store that was reseeded after that has the right rows.
	Index uint64 `json:"index"`
	// Repaired has the targets with `repair: auto` that have since been sent a copy.
	Repaired []string `json:"repaired,omitempty"`
}

func (t tableState) sourceView() connector.TableState {
	return connector.TableState{
		Placement: t.Placement, Schema: t.Schema, Stale: t.Stale, NeedsCopy: t.isPending() && t.Copy == nil, Diverged: t.Diverged, Detail: t.detail,
		IsCopying: t.Copy != nil, Partition: t.copiedPartition(), StalePartitions: t.Partitions,
	}
}

func (t tableState) isPending() bool { return t.Stale != "" || t.Asked || t.Copy != nil }

// copyKind returns NoCopy unless a copy has begun.
func (t tableState) copyKind() span.Copy {
	if t.Copy == nil {
		return span.NoCopy
	}
	return t.Copy.Kind
}

// copiedPartition returns 0 unless the copy of a partition has begun.
func (t tableState) copiedPartition() uint32 {
	if t.Copy == nil {
		return 0
	}
	return t.Copy.Partition
}

func (t tableState) isStale(partition uint32) bool {
	return slices.ContainsFunc(t.Partitions, func(p connector.StalePartition) bool { return p.ID == partition })
}

// isShown reports whether stores that migrate apply its changes to the table that they show.
func (t tableState) isShown() bool { return t.Stale == "" }

func (t *tableState) invalidate(cause string) {
	t.Stale, t.Copy, t.Partitions = cmp.Or(t.Stale, cause), nil, nil
	t.Generation++
}

// maxLacking bounds a table's Lacking. A store halts at a partial put of a row that is left out past that.
const maxLacking = 1000

func (t tableState) lacks(key []byte) bool { return slices.Contains(t.Lacking, xxhash.Sum64(key)) }

// addLacking reports whether the key is news.
func (t *tableState) addLacking(key []byte) bool {
	if key == nil || t.lacks(key) || len(t.Lacking) >= maxLacking {
		return false
	}
	t.Lacking = append(slices.Clip(t.Lacking), xxhash.Sum64(key))
	return true
}

// editCopy gives the state a copyState of its own to change.
func (t *tableState) editCopy() *copyState {
	t.Copy = new(*t.Copy)
	return t.Copy
}

// omissions are the rows that a copy has left out. The daemon's log names them all.
type omissions struct {
	First []string `json:"first"`
	Count int      `json:"count"`
}

func (o *omissions) add(row string, cause error) {
	const named = 3
	o.Count++
	if o.Count <= named {
		o.First = append(slices.Clip(o.First), fmt.Sprintf("%s, since %v", row, cause))
	}
}

func (o omissions) String() string {
	if o.Count == 0 {
		return ""
	}
	text := "its copy left out " + strings.Join(o.First, "; ")
	if rest := o.Count - len(o.First); rest > 0 {
		text += fmt.Sprintf("; and %d more, which the daemon's log names", rest)
	}
	return text
}
