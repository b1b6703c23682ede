package record

import "google.golang.org/protobuf/encoding/protowire"

// The log only needs to know whether a record fits, and most do in the plainest way. So it first skims a message, which
// stores nothing. A skim may fail for any reason, and the decoder then decides. It succeeds only if the decoder would take the
// record and rescue nothing.

// A skimKind says what a skim looks at in a field.
type skimKind uint8

const (
	skimFails skimKind = iota
	skimVarint
	skimFixed32
	skimFixed64
	skimBytes
	skimText
	skimTimestamp
	skimMessage
	skimPacked // of varints
)

// A skimPlan has the kind of each tag of a message that takes up to two bytes.
type skimPlan struct {
	kinds []skimKind
	inner []*skimPlan // by field number
}

var skimScalars = map[protowire.Type]skimKind{
	protowire.VarintType: skimVarint, protowire.Fixed32Type: skimFixed32, protowire.Fixed64Type: skimFixed64,
}

// newSkimPlan returns nil for a message that needs more than a look at the fields that it has.
func newSkimPlan(m *message) *skimPlan {
	if m.required != nil || m.value != nil {
		return nil
	}
	p := &skimPlan{make([]skimKind, len(m.dense)<<3), make([]*skimPlan, len(m.dense))}
	for number, f := range m.dense {
		scalar := skimScalars[protowire.Type(f.tag&7)]
		switch {
		case f.op == opUnmapped || f.op == opConvert:
		case f.op == opMessage:
			p.inner[number] = newSkimPlan(f.message)
			p.kinds[f.tag] = skimMessage
		case f.op == opTimestamp && f.list == nil:
			p.kinds[f.tag] = skimTimestamp
		case f.op == opString:
			p.kinds[f.tag] = skimText
		case f.op == opBytes:
			p.kinds[f.tag] = skimBytes
		case f.op < opString:
			p.kinds[f.tag] = scalar
			if f.list != nil && scalar == skimVarint {
				p.kinds[protowire.EncodeTag(protowire.Number(number), protowire.BytesType)] = skimPacked
			}
		}
	}
	return p
}

// skim reports whether the fields between two offsets of padded bytes surely fit. The plan may be nil.
func (p *skimPlan) skim(b []byte, at, end int) bool {
	for p != nil && at < end {
		tag, size, n := shortTag(window(b, at))
		if int(tag) >= len(p.kinds) {
			return false
		}
		kind := p.kinds[tag]
		at += size
		switch kind {
		case skimFails:
			return false
		case skimFixed32:
			at += 4
			continue
		case skimFixed64:
			at += 8
			continue
		}
		if n&0x80 == 0 {
			n, at = n&0x7f, at+1
		} else {
			n, at = varint(b, at)
		}
		if kind == skimVarint {
			continue
		}
		if at > end || n > uint64(end-at) {
			return false
		}
		data := at
		at += int(n)
		fits := true
		switch kind {
		case skimText:
			fits = n <= shortBytes && isASCII((*[shortBytes]byte)(b[data:]), int(n)) || validUTF8(b, data, at)
		case skimTimestamp:
			_, fits = canonicalTimestamp(b, data, at)
		case skimMessage:
			fits = p.inner[tag>>3].skim(b, data, at)
		case skimPacked:
			fits = areShortVarints(b[data:at])
		}
		if !fits {
			return false
		}
	}
	return p != nil && at == end
}

// areShortVarints reports whether bytes are whole varints of up to nine bytes, which cannot overflow.
func areShortVarints(data []byte) bool {
	var run, longest byte
	for _, b := range data {
		run = (run + 1) * (b >> 7)
		longest = max(longest, run)
	}
	return run == 0 && longest < 9
}
