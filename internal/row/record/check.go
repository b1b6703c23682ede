package record

import (
	"errors"
	"sync"
	"unicode/utf8"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/span"
)

// A Checker tells whether mutations fit their schemas. The zero Checker is ready, for any goroutine.
type Checker struct {
	large sync.Mutex // lets one record at a time grow to MaxRow
	idle  sync.Map   // a *sync.Pool of *Trial for each schema id
}

// A Trial decodes the records of one schema into a batch that nobody reads.
type Trial struct {
	batch   *column.Batch
	decoder Decoder
	pool    *sync.Pool
	large   *sync.Mutex
	// A record of up to modest bytes cannot take more than modestRow as columns.
	modest int
}

// trialBytes keeps a trial's batch in the processor's cache.
const trialBytes = 64 << 10

const modestRow = 4 << 20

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
	t := &Trial{batch: column.NewBatch(format.Columns())}
	t.decoder, err = format.NewDecoder(t.batch)
	if err != nil {
		return nil, err
	}
	if err := checkUnits(t.decoder); err != nil {
		return nil, err
	}
	pool, _ = c.idle.LoadOrStore(schema.ID(), new(sync.Pool))
	t.pool, t.large, t.modest = pool.(*sync.Pool), &c.large, modestRow/max(t.batch.WidestItem(), memberBytes)
	return t, nil
}

// checkUnits refuses a message that has an integer for a time whose column declares no unit, since
// milliseconds would pass for microseconds in January 1970. The decoder does not refuse it, because a
// log may hold such records, and they keep their meaning.
func checkUnits(d Decoder) error {
	if proto, ok := d.(*protoDecoder); ok {
		return proto.unitMissing
	}
	return nil
}

// Check tells why a mutation does not fit.
func (t *Trial) Check(m *span.Mutation) error {
	switch {
	case m.Op() == span.OpAdd:
		return errors.New("a table with columns takes no add")
	case m.Key() != nil && !utf8.Valid(m.Key()):
		return ErrKey
	case !HasRecord(m):
		return nil
	case t.batch.Size() > trialBytes:
		t.batch.Reset()
	}
	if len(m.Value()) > t.modest {
		t.large.Lock()
		defer t.large.Unlock()
		defer func() {
			if t.batch.Size() > modestRow {
				t.batch.Release()
			}
		}()
	}
	return t.decoder.Decode(m.Value(), t.batch.AddRow())
}

// End lets another use the trial. It may be called on nil.
func (t *Trial) End() {
	if t != nil && t.batch.Size() < 16*trialBytes {
		t.batch.Reset()
		t.pool.Put(t)
	}
}

// HasRecord reports whether a mutation's value is to be decoded. An empty put is a whole message.
func HasRecord(m *span.Mutation) bool { return m.Op() == span.OpPut || len(m.Value()) > 0 }

// CheckColumns tells whether a table may be registered with these columns.
func CheckColumns(fields []column.Field) error {
	if len(fields) == 0 {
		return errors.New("it has no columns")
	}
	return errors.Join(checkNames(fields), column.Check(fields))
}
