package record

import (
	"errors"
	"fmt"
	"sync"
	"unicode/utf8"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/span"
)

// A Checker checks that mutations fit their schemas. The zero Checker is ready, and safe for concurrent use.
type Checker struct {
	large sync.Mutex // lets one record at a time grow to MaxRow
	idle  sync.Map   // a *sync.Pool of *Trial for each schema id
}

// A Trial checks the records of one schema: by a skim if that will do, and else by decoding them into a batch that nobody reads.
type Trial struct {
	batch    *column.Batch
	decoder  Decoder
	skimming *skimPlan // nil if records must be decoded
	padded   []byte
	key      []*column.Vector
	keyOnly  *KeyReader     // nil if the table declares no key
	rescued  *column.Vector // nil if the table has no such column
	pool     *sync.Pool
	large    *sync.Mutex
	// A record of up to smallBytes cannot take more than smallRow bytes as columns.
	smallBytes int
}

// trialBytes keeps a trial's batch in the processor's cache.
const trialBytes = 64 << 10

const smallRow = 4 << 20

// Begin returns a trial for one goroutine, which should End it.
func (c *Checker) Begin(schema span.Schema) (*Trial, error) {
	pool, ok := c.idle.Load(schema.ID())
	if ok {
		if t, ok := pool.(*sync.Pool).Get().(*Trial); ok {
			return t, nil
		}
	}
	format, err := FormatOf(schema)
	if err != nil {
		return nil, err
	}
	declared := format.Fields
	format = format.NamedInOrder() // a field may be named like the rescue column
	t := &Trial{batch: column.NewBatch(format.Columns())}
	t.decoder, err = format.NewDecoder(t.batch)
	if err != nil {
		return nil, err
	}
	if err := checkUnits(t.decoder); err != nil {
		return nil, err
	}
	if d, isJSON := t.decoder.(*jsonDecoder); isJSON {
		d.isTrial = true
	}
	if format.Rescue {
		t.rescued = t.batch.Column(Rescued.Name)
	}
	for _, name := range schema.Key() {
		t.key = append(t.key, t.batch.Columns[column.Find(declared, name)])
	}
	if t.key != nil {
		t.keyOnly = NewKeyReader(declared, schema.Key())
	}
	if proto, isProto := t.decoder.(*protoDecoder); isProto && t.key == nil {
		t.skimming = newSkimPlan(proto.root)
	}
	pool, _ = c.idle.LoadOrStore(schema.ID(), new(sync.Pool))
	t.pool, t.large = pool.(*sync.Pool), &c.large
	t.smallBytes = smallRow / max(t.batch.WidestItem(), memberBytes)
	return t, nil
}

// checkUnits rejects a message that has an integer for a time column without a unit, since milliseconds would be
// misread as microseconds in January 1970. The decoder itself accepts it, because a log may already hold such
// records, and they must keep their meaning.
func checkUnits(d Decoder) error {
	if proto, ok := d.(*protoDecoder); ok {
		return proto.unitMissing
	}
	return nil
}

// A Fit is what a trial has found in a record that fits.
type Fit struct {
	// Key is made of the record's values, or of a delete's key. It is nil unless the schema declares a key.
	Key []byte
	// IsOnlyKey means that a delete says no more than Key does, and that its value may not fit the table's other columns.
	IsOnlyKey bool
	IsRescued bool
}

// Check returns an error if a mutation does not fit the schema.
func (t *Trial) Check(m *span.Mutation) (fit Fit, err error) {
	switch {
	case m.Op() == span.OpAdd:
		return fit, errors.New("a table with columns takes no add")
	case m.Key() != nil && !utf8.Valid(m.Key()):
		return fit, ErrKey
	case m.Op() == span.OpDelete && t.key != nil && !HasRecord(m):
		if err := t.keyOnly.Read(m.Key()); err != nil {
			return fit, fmt.Errorf("its key %.100q: %w", m.Key(), err)
		}
		fit.Key, err = appendKey([]byte{}, t.keyOnly.Columns, 0)
		return fit, err
	case !HasRecord(m):
		return fit, nil
	case t.batch.Size() > trialBytes:
		t.batch.Reset()
	}
	if t.skimming != nil && len(m.Value()) <= t.smallBytes {
		t.padded = padded(t.padded, m.Value())
		if t.skimming.skim(t.padded, 0, len(m.Value())) {
			return fit, nil
		}
	}
	if len(m.Value()) > t.smallBytes {
		t.large.Lock()
		defer t.large.Unlock()
		defer func() {
			if t.batch.Size() > smallRow {
				t.batch.Release()
			}
		}()
	}
	row := t.batch.AddRow()
	err = t.decoder.Decode(m.Value(), row)
	if _, isJSON := t.decoder.(*jsonDecoder); isJSON && err != nil && t.key != nil && m.Op() == span.OpDelete && t.keyOnly.readRecord(m.Value()) == nil {
		fit.Key, err = appendKey([]byte{}, t.keyOnly.Columns, 0)
		fit.IsOnlyKey = true
		return fit, err
	}
	if err == nil && t.key != nil {
		fit.Key, err = appendKey([]byte{}, t.key, row)
	}
	fit.IsRescued = t.rescued != nil && t.rescued.Valid(row)
	return fit, err
}

// End returns the trial to its pool. It may be called on nil.
func (t *Trial) End() {
	if t != nil && t.batch.Size() < 16*trialBytes {
		t.batch.Reset()
		t.pool.Put(t)
	}
}

// HasRecord reports whether a mutation's value should be decoded. A put always has one, because an empty value is
// a valid protobuf message.
func HasRecord(m *span.Mutation) bool { return m.Op() == span.OpPut || len(m.Value()) > 0 }

// CheckColumns returns an error if a table cannot be registered with these columns.
func CheckColumns(fields []column.Field) error {
	if len(fields) == 0 {
		return errors.New("it has no columns")
	}
	return column.Check(fields)
}
