package span

import "github.com/logplayer/logplayer/internal/base/wire"

// Abilities say what a store takes beyond the four basic ops. It is never sent anything else.
type Abilities struct {
	// Merges means that it takes a put that is Partial.
	Merges bool
	// Migrates means that it takes OpAlter, and keeps the mutations of a Copy apart until that ends. Any other store
	// is sent a copy as a truncate and puts.
	Migrates bool
	// MirrorsPostgres means that it also follows single partitions, and takes a value in pieces. Only LogPlayer's own
	// PostgreSQL target does.
	MirrorsPostgres bool
}

// A Copy is the reason why a source copies a table, which decides who is sent it.
type Copy uint8

// The reasons.
const (
	NoCopy Copy = iota
	// AskedCopy is of a new table, or one that an operator has asked for. Every store gets it.
	AskedCopy
	// RepairCopy follows a migration that changed rows without sending them.
	RepairCopy
	// FallbackCopy stands in for an alter, for stores that do not migrate.
	FallbackCopy
	// PartitionCopy is of one partition, for stores that mirror PostgreSQL.
	PartitionCopy
)

// Copy returns NoCopy unless the mutation comes between the beginning and the end of a copy of its table. A store that
// migrates then applies it to the copy's rows, and goes on showing the old ones.
func (m Mutation) Copy() Copy { return m.copy }

// InCopy returns the mutation as one that comes during a copy.
func (m Mutation) InCopy(c Copy) Mutation {
	m.copy, m.encoded = c, nil
	return m
}

// Copied reports whether the mutation is of a copy itself, and not a change.
func (m Mutation) Copied() bool { return m.copied }

// AsCopied returns the mutation as a part of a copy.
func (m Mutation) AsCopied(c Copy) Mutation {
	m.copy, m.copied, m.encoded = c, true, nil
	return m
}

// Partial reports whether a put lacks large columns that did not change. It is merged into the stored row, or into
// the row that it replaces. During a copy that row may be missing, and the put then does nothing.
func (m Mutation) Partial() bool { return m.partial }

// AsPartial returns a put that is marked as lacking columns.
func (m Mutation) AsPartial() Mutation {
	m.partial, m.encoded = true, nil
	return m
}

// A Piece places some of the value of a put or delete that no entry can hold.
type Piece struct {
	// Offset is where its bytes begin in the value. A piece at 0 replaces any earlier ones of the same op.
	Offset uint32
	// Last means that the mutation is complete, and takes effect here.
	Last bool
	// Optional means that a store which takes no pieces may go on without it, since its table is marked as diverged.
	Optional bool
}

// Piece reports whether the mutation has only a piece of its value.
func (m Mutation) Piece() (Piece, bool) { return m.piece, m.isPiece }

// AsPiece returns the mutation with some bytes of its value.
func (m Mutation) AsPiece(p Piece, size int) Mutation {
	m.piece, m.isPiece, m.value, m.encoded = p, true, m.value[p.Offset:][:size], nil
	return m
}

// WithValue returns the mutation with another value, which is whole.
func (m Mutation) WithValue(value []byte) Mutation {
	m.piece, m.isPiece, m.value, m.encoded = Piece{}, false, value, nil
	return m
}

const (
	tagPieceOffset   = 1<<3 | wire.Varint
	tagPieceLast     = 2<<3 | wire.Varint
	tagPieceOptional = 3<<3 | wire.Varint
)

func (p Piece) encode() (b []byte) {
	if p.Offset > 0 {
		b = wire.AppendVarint(b, tagPieceOffset, uint64(p.Offset))
	}
	if p.Last {
		b = wire.AppendVarint(b, tagPieceLast, 1)
	}
	if p.Optional {
		b = wire.AppendVarint(b, tagPieceOptional, 1)
	}
	return b
}

func (p *Piece) decode(b []byte) error {
	r := wire.Read(b)
	for r.Next() {
		switch r.Tag {
		case tagPieceOffset:
			p.Offset = uint32(r.Uint)
		case tagPieceLast:
			p.Last = r.Uint != 0
		case tagPieceOptional:
			p.Optional = r.Uint != 0
		}
	}
	return r.Err()
}

func (m *Mutation) isExtended() bool {
	return m.op == OpAlter || m.copy != NoCopy || m.copied || m.partial || m.isPiece
}
