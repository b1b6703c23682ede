package delta

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"time"
)

// A copy's rows must be durable with the position, and yet unseen until the copy ends. So its data files lie in the table's
// folder, and a list of them is a file of its own, in the form of a commit. A txn action names that list. The commit that
// ends the copy removes the table's files and adds the copy's.

// copyApp has the id of the list, or 0. Every table of present rows has it, so that an earlier release does not write to one.
const copyApp = secondPrefix + "copy"

// errCopyLost means that a VACUUM has taken the copy's files for litter, since the table's log does not name them.
var errCopyLost = errors.New("a file of the copy that is under way has been deleted, as a VACUUM does once it is older than the table's retention")

func (s *snapshot) copyID() int64 { return s.txnVersion(copyApp, 0) }

func copyAction(id int64) action { return action{Txn: &txn{copyApp, id, time.Now().UnixMilli()}} }

// readCopy returns nil if no copy is under way.
func (t *table) readCopy(ctx context.Context) (*draft, error) {
	if t.copyID() == 0 {
		return nil, nil
	}
	data, err := t.bucket.Get(ctx, copyName(t.copyID()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errCopyLost
	} else if err != nil {
		return nil, err
	}
	actions, err := decodeActions(data)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", copyName(t.copyID()), err)
	}
	list := newSnapshot()
	list.apply(0, actions)
	return newDraft(list.definition, list.files), list.definition.unwritable
}

// writeCopy stores the list of a sealed draft's files, and returns its id.
func (f *rowFiles) writeCopy(ctx context.Context, d *draft) (id int64, err error) {
	data, err := encodeActions(append(d.definition.changesSince(nil), d.changesFrom(nil, true)...))
	if err != nil {
		return 0, err
	}
	id = newCopyID(f.version)
	return id, f.bucket.Create(ctx, copyName(id), data)
}

// checkCopy returns errCopyLost unless all the files of a copy are there.
func (f *rowFiles) checkCopy(ctx context.Context, d *draft) error {
	for path, a := range d.files {
		for _, name := range []string{path, a.Deleted.File()} {
			if name == "" || f.unstored[name].add != nil {
				continue
			}
			if _, err := f.bucket.Stat(ctx, name); errors.Is(err, fs.ErrNotExist) {
				return errCopyLost
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// takeShapeOf returns the definition with the columns, key and partitions of a copy's. The rest may have changed since
// the copy began, and stays.
func (d *definition) takeShapeOf(copied *definition) *definition {
	ofShape := []string{tableProperty, keyProperty, renamedPrefix, partitionProperty}
	m, others := *d.without(ofShape...).metadata, copied.without(ofShape...).Configuration
	m.SchemaString, m.PartitionColumns, m.Configuration = copied.SchemaString, copied.PartitionColumns, maps.Clone(m.Configuration)
	for name, value := range copied.Configuration {
		if _, isOther := others[name]; !isOther {
			m.Configuration[name] = value
		}
	}
	p := d.protocol
	if copied.hasFeature(ntzFeature) && !p.hasFeature(ntzFeature) {
		p = p.withFeature(ntzFeature)
	}
	return define(p, &m)
}
