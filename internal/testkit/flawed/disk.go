package flawed

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/logplayer/logplayer/span"
)

type row struct {
	table      string
	key, value []byte
}

type state struct {
	rows      []row
	positions map[string]span.Position
}

// A Disk outlives the stores that are opened on it.
type Disk struct {
	flaw Flaw

	mu              sync.Mutex
	visible, synced state
	failing         chan struct{} // closed by the Apply that meets the failure
	failed          bool
}

// NewDisk returns an empty disk whose stores have the flaw.
func NewDisk(flaw Flaw) *Disk {
	return &Disk{flaw: flaw, visible: state{positions: map[string]span.Position{}}, synced: state{positions: map[string]span.Position{}}}
}

// Crash forgets what was not synced, and ends a failure.
func (d *Disk) Crash() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.visible, d.failed = d.synced.clone(), false
}

// FailAfterNextCommit makes every commit after the next one fail until Crash, as if the process
// had died there. The channel is closed at that moment.
func (d *Disk) FailAfterNextCommit() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failing = make(chan struct{})
	return d.failing
}

func (s state) clone() state { return state{slices.Clip(s.rows), maps.Clone(s.positions)} }

// commit is one transaction. Like a database driver, it first looks at the context. It needs mu.
func (d *Disk) commit(ctx context.Context, changes ...func()) error {
	if err := ctx.Err(); err != nil && d.flaw != BlindDataFirst {
		return err
	}
	if d.failed {
		return errors.New("the disk has failed")
	}
	for _, change := range changes {
		change()
	}
	if d.flaw != AcksEarly {
		d.synced = d.visible.clone()
	}
	if d.failing != nil {
		close(d.failing)
		d.failing, d.failed = nil, true
	}
	return nil
}
