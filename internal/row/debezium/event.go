package debezium

import (
	"cmp"
	"strconv"

	"github.com/logplayer/logplayer/span"
)

// An Op is what an event says has happened.
type Op byte

// The ops. Read is of a copied row.
const (
	Read     Op = 'r'
	Create   Op = 'c'
	Update   Op = 'u'
	Delete   Op = 'd'
	Truncate Op = 't'
)

// An Event is one change. Either row may be nil.
type Event struct {
	Op            Op
	Before, After Row
	// Partial means that After lacks large values which did not change.
	Partial bool
	// Origin must have a time.
	Origin span.Origin
	// Row tells it from the other events that have its origin's offset, and is higher for a later one.
	Row int32
	// UnixMicro is when the event is written.
	UnixMicro int64
}

// AppendValue appends an event's envelope.
func (t *Table) AppendValue(b []byte, e *Event) ([]byte, error) {
	t.unconverted = t.unconverted[:0]
	b, err := t.appendRow(append(append(b, t.valueHead...), `{"before":`...), e.Before, false)
	if err != nil {
		return b, err
	}
	if e.After != nil {
		t.unconverted = t.unconverted[:0]
	}
	b, err = t.appendRow(append(b, `,"after":`...), e.After, e.Partial)
	if err != nil {
		return b, err
	}
	b = append(append(t.appendSource(b, e), `,"transaction":null,"op":"`...), byte(e.Op))
	b = appendFineTimes(strconv.AppendInt(append(b, `","ts_ms":`...), e.UnixMicro/1000, 10), e.UnixMicro)
	return append(append(b, '}'), t.tail...), nil
}

func (t *Table) appendSource(b []byte, e *Event) []byte {
	b = strconv.AppendInt(append(b, t.sourceHead...), e.Origin.UnixMicro/1000, 10)
	b = strconv.AppendBool(append(b, `,"snapshot":"`...), e.Op == Read)
	b = appendString(append(b, `","db":`...), cmp.Or(e.Origin.Database, t.database))
	if e.Origin.Offset == 0 || t.isOfMySQL {
		b = append(b, `,"sequence":null`...)
	} else { // its first number would be the LSN of the commit before
		b = append(strconv.AppendUint(append(b, `,"sequence":"[null,\"`...), e.Origin.Offset, 10), `\"]"`...)
	}
	b = appendFineTimes(b, e.Origin.UnixMicro)
	if t.isOfMySQL {
		b = strconv.AppendUint(append(b, t.sourceNames...), e.Origin.Offset, 10)
		return append(strconv.AppendInt(append(b, `,"row":`...), int64(e.Row), 10), `,"thread":null,"query":null}`...)
	}
	b = appendIfKnown(append(b, t.sourceNames...), e.Origin.Transaction)
	b = appendIfKnown(append(b, `,"lsn":`...), e.Origin.Offset)
	return append(b, `,"xmin":null,"origin":null,"origin_lsn":null}`...)
}

func appendFineTimes(b []byte, unixMicro int64) []byte {
	b = append(b, `,"ts_us":`...)
	start := len(b)
	b = strconv.AppendInt(b, unixMicro, 10)
	digits := b[start:]
	if unixMicro == 0 {
		return append(b, `,"ts_ns":0`...)
	}
	return append(append(append(b, `,"ts_ns":`...), digits...), "000"...)
}

func appendIfKnown(b []byte, n uint64) []byte {
	if n == 0 {
		return append(b, "null"...)
	}
	return strconv.AppendUint(b, n, 10)
}
