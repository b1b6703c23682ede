package span

import (
	"fmt"
	"iter"
	"slices"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/wire"
)

// A Transaction is the mutations of one entry to be: checked against the log's rules, numbered
// and encoded. The zero Transaction has no mutations.
type Transaction struct {
	encoded []byte
	schemas []uint64
}

// NewTransaction checks and copies the mutations.
func NewTransaction(mutations ...Mutation) (Transaction, error) {
	size, table := 0, ""
	var schemas []uint64
	for i := range mutations {
		m := unmarked(&mutations[i])
		if err := m.checkBasic(table); err != nil {
			return Transaction{}, inMutation(i, err)
		}
		table = m.table
		size, schemas = size+wire.SizeBytes(m.size(uint32(i))), noteSchema(schemas, m.schema)
	}
	if size > limit.Entry {
		return Transaction{}, tooLarge(size)
	}
	b := wire.Buffer(size)
	for i := range mutations {
		b = unmarked(&mutations[i]).appendTo(b, uint32(i))
	}
	return Transaction{b, schemas}, nil
}

// unmarked lets a reader append what it has read of a source's copy, as plain mutations. It copies no other, since that
// would cost as much as encoding it.
func unmarked(m *Mutation) *Mutation {
	if m.copy == NoCopy {
		return m
	}
	plain := m.InCopy(NoCopy)
	plain.copied = false
	return &plain
}

// DecodeTransaction checks the `mutations` fields of a protobuf Transaction. It keeps b, unless
// it has to set the ordinals or drop a repeated field.
func DecodeTransaction(b []byte) (Transaction, error) {
	if len(b) > limit.Entry {
		return Transaction{}, tooLarge(len(b))
	}
	plain, table := true, ""
	var schemas []uint64
	r := wire.Read(b)
	for i := 0; r.Next(); i++ {
		if r.Tag != wire.Mutation {
			return Transaction{}, r.Unknown()
		}
		var m Mutation
		usual, err := m.decode(&r, true)
		if err == nil {
			err = m.checkBasic(table)
			table = m.table
		}
		if err != nil {
			return Transaction{}, inMutation(i, err)
		}
		schemas = noteSchema(schemas, m.schema)
		// A longer spelling repeats a field, and the first of two may be one that other parsers refuse.
		plain = plain && m.Ordinal() == i && (usual || len(r.Bytes()) == m.size(m.ordinal))
	}
	if err := r.Err(); err != nil {
		return Transaction{}, err
	}
	if !plain {
		b = renumber(b)
		if len(b) > limit.Entry {
			return Transaction{}, tooLarge(len(b))
		}
	}
	return Transaction{b, schemas}, nil
}

// Bytes returns the form that DecodeTransaction reads. It must not be changed.
func (t Transaction) Bytes() []byte { return slices.Clip(t.encoded) }

// Mutations yields the mutations in order, without allocating.
func (t Transaction) Mutations() iter.Seq[Mutation] { return Entry{mutations: t.encoded}.Mutations() }

// SchemaIDs returns the ids of the schemas that the mutations name. One may be there more than once.
func (t Transaction) SchemaIDs() []uint64 { return t.schemas }

// noteSchema looks only at the latest ids, so that its cost does not grow with their number.
func noteSchema(ids []uint64, id uint64) []uint64 {
	if id == 0 || slices.Contains(ids[max(len(ids)-16, 0):], id) {
		return ids
	}
	return append(ids, id)
}

func renumber(mutations []byte) []byte {
	b := make([]byte, 0, len(mutations)+len(mutations)/8)
	var ordinal uint32
	for m := range (Entry{mutations: mutations}).Mutations() {
		b = m.appendTo(b, ordinal)
		ordinal++
	}
	return b
}

func inMutation(i int, err error) error { return fmt.Errorf("mutation %d: %w", i+1, err) }

func tooLarge(size int) error {
	return fmt.Errorf("the transaction has %d bytes, over the limit of %s for an entry", size, limit.Size(limit.Entry))
}
