package span

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/logplayer/logplayer/internal/base/wire"
)

// An AlterKind is what an alter does.
type AlterKind uint8

// The kinds.
const (
	// ChangeTable gives the table the mutation's name and schema.
	ChangeTable AlterKind = iota
	// BeginCopy starts a copy, and throws away any unfinished one of the table.
	BeginCopy
	// EndCopy replaces the table's rows with the copy's, and gives it the mutation's schema.
	EndCopy
	// CancelCopy throws the copy away.
	CancelCopy
	// DropTable says that the source no longer has the table, and throws away any copy.
	DropTable
	// EmptyPartitions removes the rows of some partitions, and RemovePartitions the partitions too.
	EmptyPartitions
	RemovePartitions
)

// An Alteration is the value of an alter. The mutation's schema is the table's from then on.
type Alteration struct {
	Kind AlterKind
	// Before is the table's schema up to here. Its ID is 0 if the table is new.
	Before Schema
	// Defaults is a JSON object with the value that old rows have in each added column.
	Defaults []byte
	// Relabels are in order.
	Relabels []Relabel
	// Replaced means that the source's table is another one of the same name.
	Replaced bool
	// Postgres is an encoded PostgresTable: what the source's table has besides its schema.
	Postgres []byte
	// Partitions are the ids of some in Postgres. Only a store that mirrors PostgreSQL is sent an alter that has any.
	Partitions []uint32
}

// A Relabel is a label of an enum that has been renamed, in a column of that enum, by the column's new name.
type Relabel struct{ Column, From, To string }

// Previous returns what a column of the new schema was before, if it was there. Columns are the same if their ids
// are. Where ids are unknown or are another table's, their names decide.
func (a Alteration) Previous(c Column) (Column, bool) {
	i := slices.IndexFunc(a.Before.columns, func(old Column) bool {
		if a.Replaced || old.ID == 0 || c.ID == 0 {
			return old.Name == c.Name
		}
		return old.ID == c.ID
	})
	if i < 0 {
		return Column{}, false
	}
	return a.Before.columns[i], true
}

const (
	tagAlterKind       = 1<<3 | wire.Varint
	tagAlterBefore     = 2<<3 | wire.Bytes
	tagAlterDefaults   = 3<<3 | wire.Bytes
	tagAlterRelabel    = 4<<3 | wire.Bytes
	tagAlterReplaced   = 5<<3 | wire.Varint
	tagAlterPostgres   = 6<<3 | wire.Bytes
	tagAlterPartitions = 7<<3 | wire.Bytes

	tagRelabelColumn = 1<<3 | wire.Bytes
	tagRelabelFrom   = 2<<3 | wire.Bytes
	tagRelabelTo     = 3<<3 | wire.Bytes
)

// Alter returns the mutation for an alteration, after which the table has the schema.
func Alter(after Schema, a Alteration) Mutation {
	b := wire.AppendVarint(nil, tagAlterKind, uint64(a.Kind))
	if a.Before.id != 0 {
		b = wire.AppendBytes(b, tagAlterBefore, a.Before.encoded)
	}
	if a.Defaults != nil {
		b = wire.AppendBytes(b, tagAlterDefaults, a.Defaults)
	}
	for _, r := range a.Relabels {
		field := wire.AppendBytes(nil, tagRelabelColumn, r.Column)
		field = wire.AppendBytes(field, tagRelabelFrom, r.From)
		b = wire.AppendBytes(b, tagAlterRelabel, wire.AppendBytes(field, tagRelabelTo, r.To))
	}
	if a.Replaced {
		b = wire.AppendVarint(b, tagAlterReplaced, 1)
	}
	if len(a.Postgres) > 0 {
		b = wire.AppendBytes(b, tagAlterPostgres, a.Postgres)
	}
	var packed []byte
	for _, id := range a.Partitions {
		packed = binary.AppendUvarint(packed, uint64(id))
	}
	if packed != nil {
		b = wire.AppendBytes(b, tagAlterPartitions, packed)
	}
	return NewMutation(OpAlter, after.table, nil, b).WithSchema(after.id).InAllPartitions()
}

// Alteration decodes the value of an alter. A store should reject one for which it fails.
func (m Mutation) Alteration() (a Alteration, err error) {
	r := wire.Read(m.value)
	for err == nil && r.Next() {
		switch r.Tag {
		case tagAlterKind:
			a.Kind = AlterKind(min(r.Uint, 255))
		case tagAlterBefore:
			a.Before, err = DecodeSchema(r.Bytes())
		case tagAlterDefaults:
			a.Defaults = r.Bytes()
		case tagAlterRelabel:
			a.Relabels = append(a.Relabels, Relabel{})
			err = a.Relabels[len(a.Relabels)-1].decode(r.Bytes())
		case tagAlterReplaced:
			a.Replaced = r.Uint != 0
		case tagAlterPostgres:
			a.Postgres = r.Bytes()
		case tagAlterPartitions:
			a.Partitions, err = appendIDs(a.Partitions, r.Bytes())
		default: // passing over it could leave the table wrong
			err = r.Unknown()
		}
	}
	if a.Kind > RemovePartitions {
		err = fmt.Errorf("kind %d is not known", a.Kind)
	}
	if err := errors.Join(err, r.Err()); err != nil {
		return Alteration{}, fmt.Errorf("the alter of table %q: %w", m.table, err)
	}
	return a, nil
}

func appendIDs(ids []uint32, packed []byte) ([]uint32, error) {
	for len(packed) > 0 {
		id, size := binary.Uvarint(packed)
		if size <= 0 {
			return nil, errors.New("its list of partitions is malformed")
		}
		ids, packed = append(ids, uint32(id)), packed[size:]
	}
	return ids, nil
}

func (l *Relabel) decode(b []byte) error {
	r := wire.Read(b)
	for r.Next() {
		switch r.Tag {
		case tagRelabelColumn:
			l.Column = text(r.Bytes())
		case tagRelabelFrom:
			l.From = text(r.Bytes())
		case tagRelabelTo:
			l.To = text(r.Bytes())
		}
	}
	return r.Err()
}
