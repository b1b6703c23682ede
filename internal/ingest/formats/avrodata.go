package formats

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/limit"
)

// avroData is the rest of a block. After an error it is empty, and every read gives zero.
type avroData struct {
	bytes []byte
	err   error
}

var errAvroValue = errors.New("a value is damaged or cut off")

func (d *avroData) fail(err error) {
	if d.err == nil && err != nil {
		d.bytes, d.err = nil, err
	}
}

func (d *avroData) long() int64 {
	n, size := binary.Varint(d.bytes)
	if size <= 0 {
		d.fail(damagedAvro(errAvroValue))
		return 0
	}
	d.bytes = d.bytes[size:]
	return n
}

// take returns nil if there are fewer bytes.
func (d *avroData) take(n int64) []byte {
	if n < 0 || n > int64(len(d.bytes)) {
		d.fail(damagedAvro(errAvroValue))
		return nil
	} else if n > limit.Entry {
		d.fail(errRecordTooLarge)
		return nil
	}
	taken := d.bytes[:n]
	d.bytes = d.bytes[n:]
	return taken
}

// choice reads the number of a union's branch or of an enum's symbol.
func (d *avroData) choice(choices int) (_ int, ok bool) {
	i := d.long()
	if i < 0 || i >= int64(choices) {
		d.fail(damagedAvro(errAvroValue))
	}
	return int(i), d.err == nil
}

// append spells the next value. Each value adds to the output, so the limit on that bounds the work too.
func (d *avroData) append(out []byte, n *avroNode, depth int) []byte {
	if len(out) > limit.Entry {
		d.fail(errRecordTooLarge)
	} else if depth > limit.Nesting {
		d.fail(fmt.Errorf("the record is nested deeper than the limit of %d", limit.Nesting))
	}
	if d.err != nil {
		return out
	}
	switch n.sort {
	case avroScalar:
		out, err := n.spell(out, d)
		d.fail(err)
		return out
	case avroUnion:
		if i, ok := d.choice(len(n.children)); ok {
			out = d.append(out, n.children[i], depth)
		}
		return out
	case avroRecord:
		out = append(out, '{')
		for i := 0; i < len(n.children) && d.err == nil; i++ {
			out = d.append(append(appendComma(out), n.members[i]...), n.children[i], depth+1)
		}
		return append(out, '}')
	case avroArray:
		return append(d.appendItems(append(out, '['), n, depth), ']')
	}
	return append(d.appendItems(append(out, '{'), n, depth), '}')
}

func (d *avroData) appendItems(out []byte, n *avroNode, depth int) []byte {
	for count := d.long(); count != 0; count = d.long() {
		if count < 0 { // the items' size follows
			count = -count
			d.long()
		}
		for ; count > 0 && d.err == nil; count-- {
			out = appendComma(out)
			if n.sort == avroMap {
				var err error
				out, err = appendText(out, d.take(d.long()))
				d.fail(err)
				out = append(out, ':')
			}
			out = d.append(out, n.children[0], depth+1)
		}
	}
	return out
}
