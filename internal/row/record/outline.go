package record

import (
	"google.golang.org/protobuf/encoding/protowire"
)

// A skimmer passes a record only if its decoder would take it, MaxRow apart. It stores nothing, and
// takes a third of the time. It passes no JSON.
type skimmer struct {
	root   *outline
	record []byte // a copy, with padding
}

func skimmerFor(d Decoder) (s skimmer) {
	if proto, ok := d.(*protoDecoder); ok {
		s.root = proto.root.outline()
	}
	return s
}

func (s *skimmer) passes(value []byte) bool {
	if s.root == nil {
		return false
	}
	s.record = padded(s.record, value)
	return s.root.fits(s.record, 0, len(value))
}

// An outline is what a message's fields must be like for decoding to succeed. It leaves out those
// for which only decoding can tell.
type outline struct {
	demands []demand   // by tag
	inner   []*outline // by number
}

type demand uint8

const (
	undecided demand = iota
	aVarint
	fourBytes
	eightBytes
	// These have a length. The packed ones are in the order of those above.
	anyBytes
	aText
	aMessage
	aTimestamp
	packedVarints
	packedFours
	packedEights
)

// outline returns nil if no message can be judged without decoding it.
func (m *message) outline() *outline {
	if m.required != nil {
		return nil
	}
	o := &outline{demands: make([]demand, len(m.dense)<<3), inner: make([]*outline, len(m.dense))}
	for number, f := range m.dense {
		if f.op == opMessage {
			o.inner[number] = f.message.outline()
		}
		d := f.demand()
		if d == aMessage && o.inner[number] == nil {
			d = undecided
		}
		o.demands[f.tag] = d
		if f.list != nil && aVarint <= d && d <= eightBytes {
			o.demands[number<<3|int(protowire.BytesType)] = packedVarints + d - aVarint
		}
	}
	if m.value != nil && o.demands[m.value.tag] == undecided { // it is decoded even when it is absent
		return nil
	}
	return o
}

func (f *field) demand() demand {
	switch f.op {
	case opStray, opConvert:
		return undecided
	case opString:
		return aText
	case opMessage:
		return aMessage
	case opTimestamp:
		return aTimestamp
	}
	return map[protowire.Type]demand{
		protowire.VarintType: aVarint, protowire.Fixed32Type: fourBytes, protowire.Fixed64Type: eightBytes, protowire.BytesType: anyBytes,
	}[protowire.Type(f.tag&7)]
}

func (o *outline) fits(b []byte, at, end int) bool {
	for at < end {
		w := window(b, at)
		tag, size, n := shortTag(w)
		if int(tag) >= len(o.demands) {
			return false
		}
		switch demand, length := o.demands[tag], int(n&0xff); {
		case demand == aVarint && n&continued != continued:
			at += size + varintSize(n)
		case demand == eightBytes:
			at += size + 8
		case demand == fourBytes:
			at += size + 4
		case demand == aText && length <= shortBytes && isASCII((*[shortBytes]byte)(w[size&3+1:]), length):
			at += size + 1 + length
		case demand == aVarint:
			_, at = varint(b, at+size)
		default:
			data := at + size + 1
			if length >= 0x80 {
				n, data = varint(b, at+size)
				length = int(min(n, uint64(len(b))))
			}
			if at = data + length; at > end || !o.holds(tag, b, data, at) {
				return false
			}
		}
	}
	return at == end
}

// holds judges the contents of a field that has a length.
func (o *outline) holds(tag uint32, b []byte, at, end int) bool {
	switch o.demands[tag] {
	case aMessage:
		return o.inner[tag>>3].fits(b, at, end)
	case aText:
		return isText(b, at, end)
	case aTimestamp:
		_, ok := usualTimestamp(b, at, end)
		return ok
	case packedVarints:
		run, longest := 0, 0 // of bytes that go on. Only a run of nine can be too long.
		for _, next := range b[at:end] {
			run = (run + 1) & -int(next>>7)
			longest |= run
		}
		return run == 0 && longest < 8 || wholeVarints(b, at, end)
	case packedFours:
		return (end-at)%4 == 0
	case packedEights:
		return (end-at)%8 == 0
	}
	return o.demands[tag] == anyBytes
}

func wholeVarints(b []byte, at, end int) bool {
	for at < end {
		_, at = varint(b, at)
	}
	return at == end
}
