package span

import (
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/logplayer/logplayer/internal/base/limit"
)

// An Op is what a mutation does.
type Op uint8

// The ops. A store should reject one that it does not know.
const (
	OpPut Op = iota
	OpDelete
	OpAdd
	OpTruncate
	// OpAlter changes the table itself. Only a store that migrates is sent one. See Alteration.
	OpAlter
)

var opNames = [...]string{"put", "delete", "add", "truncate", "alter"}

// String returns "put", "delete", "add", "truncate" or "alter".
func (op Op) String() string {
	if int(op) < len(opNames) {
		return opNames[op]
	}
	return "op " + strconv.Itoa(int(op))
}

type placement uint8

const (
	byKey placement = iota
	byNumber
	everywhere
)

// A Mutation is one change to one table. The slices that it takes and returns are shared, not
// copied, and must not be changed.
type Mutation struct {
	head
	content
	encoded           []byte // the whole field, if the mutation was read from an entry
	origin            string // an encoded Origin, or empty
	partition         uint64 // meaningful when placement is byNumber
	placement         placement
	replaced, updated bool
	copy              Copy
	copied, partial   bool
	isPiece           bool
	piece             Piece
}

// A method copies its receiver, even when it is inlined. So the fields that are read from every mutation are in two small
// parts, which have the methods that read them.
type (
	head struct {
		table   string
		schema  uint64 // 0 for none
		ordinal uint32
		op      Op
	}
	content struct {
		key   []byte // nil means no key
		value []byte
	}
)

// NewMutation returns a mutation of any op. A nil key means no key.
func NewMutation(op Op, table string, key, value []byte) Mutation {
	return Mutation{head: head{op: op, table: table}, content: content{key, value}}
}

// Put returns a mutation that sets a key. With a nil key it adds a record that has none.
func Put(table string, key, value []byte) Mutation { return NewMutation(OpPut, table, key, value) }

// Delete returns a mutation that removes a key.
func Delete(table string, key []byte) Mutation { return NewMutation(OpDelete, table, key, nil) }

// Add returns a mutation that adds to the integer under a key. A missing key counts as 0.
func Add(table string, key []byte, delta int64) Mutation {
	return NewMutation(OpAdd, table, key, strconv.AppendInt(nil, delta, 10))
}

// Truncate returns a mutation that empties a table, in every partition.
func Truncate(table string) Mutation { return NewMutation(OpTruncate, table, nil, nil) }

// InPartition returns the mutation placed by the number p instead of by its key.
func (m Mutation) InPartition(p uint64) Mutation {
	m.placement, m.partition, m.encoded = byNumber, p, nil
	return m
}

// InAllPartitions returns the mutation placed in every partition.
func (m Mutation) InAllPartitions() Mutation {
	m.placement, m.partition, m.encoded = everywhere, 0, nil
	return m
}

// WithSchema returns the mutation with the id of a schema that the log has.
func (m Mutation) WithSchema(id uint64) Mutation {
	m.schema, m.encoded = id, nil
	return m
}

// WithKey returns the mutation with another key.
func (m Mutation) WithKey(key []byte) Mutation {
	m.key, m.encoded = key, nil
	return m
}

// AsReplaced returns a delete that is marked as the first half of an update. See Replaced.
func (m Mutation) AsReplaced() Mutation {
	m.replaced, m.encoded = true, nil
	return m
}

// Replaced reports whether a delete is the first half of an update, as when a row's key changes.
// The mutation with the next ordinal is then the put of the same row, perhaps in another partition.
// A store may apply the two as they are.
func (m Mutation) Replaced() bool { return m.replaced }

// SchemaID returns the id of the mutation's schema, or 0 if it has none. Entry.Schema finds it.
func (h head) SchemaID() uint64 { return h.schema }

// Op returns what the mutation does.
func (h head) Op() Op { return h.op }

// Table returns the table's name.
func (h head) Table() string { return h.table }

// Key returns the key, or nil if there is none. An empty key is not nil.
func (c content) Key() []byte { return c.key }

// Value returns the value as the producer gave it.
func (c content) Value() []byte { return c.value }

// Delta returns the integer that an add adds, and 0 for any other op.
func (m Mutation) Delta() int64 {
	if m.op != OpAdd {
		return 0
	}
	delta, _ := strconv.ParseInt(string(m.value), 10, 64) // checked on the way into the log
	return delta
}

// Partition returns the number given to InPartition, if any.
func (m Mutation) Partition() (p uint64, ok bool) { return m.partition, m.placement == byNumber }

// AllPartitions reports whether InAllPartitions placed the mutation.
func (m Mutation) AllPartitions() bool { return m.placement == everywhere }

// Ordinal returns the mutation's place in its whole entry, from 0, whatever the selector.
func (h head) Ordinal() int { return int(h.ordinal) }

// checkBasic is check for a producer, which may use only the four basic ops.
func (m *Mutation) checkBasic(goodTable string) error {
	if m.isExtended() {
		return errors.New("only a source may append an alter, a part of a copy, a partial put or a piece")
	}
	return m.check(goodTable)
}

// check reports whether the log may take the mutation. It does not look again at a table's name that has just passed.
func (m *Mutation) check(goodTable string) error {
	switch {
	case m.table == "":
		return errors.New("it has no table")
	case len(m.table) > limit.Name:
		return fmt.Errorf("the table name has %d bytes, over the limit of %d", len(m.table), limit.Name)
	case m.table != goodTable && !utf8.ValidString(m.table):
		return fmt.Errorf("the table name %q is not UTF-8", m.table)
	case len(m.key) > limit.Key:
		return fmt.Errorf("the key has %d bytes, over the limit of %s", len(m.key), limit.Size(limit.Key))
	case m.replaced && m.op != OpDelete:
		return errors.New("only a delete can be marked as replaced")
	case m.partial && m.op != OpPut:
		return errors.New("only a put can be partial")
	case m.updated && m.op != OpPut:
		return errors.New("only a put can be marked as updated")
	case m.origin != "":
		if err := m.checkOrigin(); err != nil {
			return err
		}
	}
	switch m.op {
	case OpPut:
	case OpDelete:
		if m.key == nil && len(m.value) == 0 {
			return errors.New("a delete needs a key")
		}
	case OpAdd:
		if m.key == nil {
			return errors.New("an add needs a key")
		}
		if _, err := strconv.ParseInt(string(m.value), 10, 64); err != nil {
			return fmt.Errorf("an add needs a 64-bit integer as its value, not %.40q", m.value)
		}
	case OpTruncate:
		if m.key != nil || len(m.value) > 0 || m.placement == byNumber {
			return errors.New("a truncate takes no key, value or partition number")
		}
	case OpAlter:
		if m.key != nil || m.schema == 0 || m.placement != everywhere {
			return errors.New("an alter has a schema and no key, and is in all partitions")
		}
	default:
		return fmt.Errorf("%v is not known", m.op)
	}
	return nil
}
