package span

import (
	"errors"
	"fmt"
	"unicode/utf8"
	"unsafe"

	"github.com/logplayer/logplayer/internal/base/wire"
)

// Updated reports whether a source's put changes a row that was there under the same key. After a delete that is
// Replaced, the put is not marked.
func (m Mutation) Updated() bool { return m.updated }

// AsUpdated returns a put that is marked as an update.
func (m Mutation) AsUpdated() Mutation {
	m.updated, m.encoded = true, nil
	return m
}

// An Origin says where in its database a source found a change. The log has it only for the tables of a target that
// asks for it. What is not known is zero.
type Origin struct {
	Database string
	// Offset is the change's place in the database's own log, such as an LSN. A copied row is as of that place.
	Offset      uint64
	Transaction uint64
	// UnixMicro is when the transaction committed.
	UnixMicro int64
	// Before is the whole row that an update or a delete found, in the form of a put's value.
	Before []byte
}

const (
	tagOriginDatabase    = 1<<3 | wire.Bytes
	tagOriginOffset      = 2<<3 | wire.Varint
	tagOriginTransaction = 3<<3 | wire.Varint
	tagOriginTime        = 4<<3 | wire.Varint
	tagOriginBefore      = 5<<3 | wire.Bytes
)

// WithOrigin returns the mutation with a copy of an origin.
func (m Mutation) WithOrigin(o Origin) Mutation {
	const headsAndNumbers = 40
	b := wire.AppendBytes(make([]byte, 0, len(o.Database)+len(o.Before)+headsAndNumbers), tagOriginDatabase, o.Database)
	b = wire.AppendVarint(b, tagOriginOffset, o.Offset)
	b = wire.AppendVarint(b, tagOriginTransaction, o.Transaction)
	b = wire.AppendVarint(b, tagOriginTime, uint64(o.UnixMicro))
	if len(o.Before) > 0 {
		b = wire.AppendBytes(b, tagOriginBefore, o.Before)
	}
	m.origin, m.encoded = text(b), nil
	return m
}

// Origin returns the zero Origin for a mutation that has none.
func (m Mutation) Origin() Origin {
	o, _ := decodeOrigin(m.origin) // checked on the way into the log
	return o
}

func decodeOrigin(encoded string) (o Origin, err error) {
	r := wire.Read(unsafe.Slice(unsafe.StringData(encoded), len(encoded)))
	for r.Next() {
		switch r.Tag {
		case tagOriginDatabase:
			o.Database = text(r.Bytes())
			if !utf8.ValidString(o.Database) {
				return Origin{}, errors.New("its database's name is not UTF-8")
			}
		case tagOriginOffset:
			o.Offset = r.Uint
		case tagOriginTransaction:
			o.Transaction = r.Uint
		case tagOriginTime:
			o.UnixMicro = int64(r.Uint)
		case tagOriginBefore:
			o.Before = r.Bytes()
		}
	}
	return o, r.Err()
}

func (m *Mutation) checkOrigin() error {
	if _, err := decodeOrigin(m.origin); err != nil {
		return fmt.Errorf("its origin is malformed: %w", err)
	}
	return nil
}
