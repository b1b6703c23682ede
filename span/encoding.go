package span

import (
	"encoding/binary"
	"unsafe"

	"github.com/logplayer/logplayer/internal/base/wire"
)

const (
	tagTable     = 1<<3 | wire.Bytes
	tagOp        = 2<<3 | wire.Varint
	tagKey       = 3<<3 | wire.Bytes
	tagValue     = 4<<3 | wire.Bytes
	tagPartition = 5<<3 | wire.Varint
	tagAll       = 6<<3 | wire.Varint
	tagOrdinal   = 7<<3 | wire.Varint
	tagSchema    = 8<<3 | wire.Fixed64
	tagReplaced  = 9<<3 | wire.Varint
	tagCopy      = 10<<3 | wire.Varint
	tagCopied    = 11<<3 | wire.Varint
	tagPartial   = 12<<3 | wire.Varint
	tagPiece     = 13<<3 | wire.Bytes
	tagUpdated   = 14<<3 | wire.Varint
	tagOrigin    = 15<<3 | wire.Bytes
)

// decodeUsual fills a zero m from a mutation that has short fields, once each and in the order in
// which appendTo writes them. It reports false for any other, and m must then be cleared.
func (m *Mutation) decodeUsual(b []byte) bool {
	tag, v, at := wire.Short(b, 0)
	end := at + v
	if tag != tagTable || end > len(b) {
		return false
	}
	m.table = text(b[at:end])
	tag, v, at = wire.Short(b, end)
	if tag == tagOp && v < 256 {
		m.op, end = Op(v), at
		tag, v, at = wire.Short(b, end)
	}
	if tag == tagKey && at+v <= len(b) {
		m.key, end = b[at:at+v:at+v], at+v
		tag, v, at = wire.Short(b, end)
	}
	if tag == tagValue && at+v <= len(b) {
		m.value, end = b[at:at+v:at+v], at+v
		tag, v, at = wire.Short(b, end)
	}
	if tag == tagPartition {
		m.placement, m.partition, end = byNumber, uint64(v), at
		tag, v, at = wire.Short(b, end)
	}
	if tag == tagOrdinal {
		m.ordinal, end = uint32(v), at
	}
	if end+9 <= len(b) && wire.Tag(b[end]) == tagSchema {
		m.schema, end = binary.LittleEndian.Uint64(b[end+1:]), end+9
	}
	if end == len(b) {
		return true
	}
	if end+4 <= len(b) && wire.Tag(b[end]) == tagCopy && b[end+1] < 0x80 && wire.Tag(b[end+2]) == tagCopied && b[end+3] == 1 {
		m.copy, m.copied, end = Copy(b[end+1]), true, end+4
	}
	if end+2 <= len(b) && wire.Tag(b[end]) == tagUpdated && b[end+1] == 1 {
		m.updated, end = true, end+2
	}
	if tag, v, at = wire.Short(b, end); tag == tagOrigin && at+v <= len(b) {
		m.origin, end = text(b[at:at+v]), at+v
	}
	return end == len(b)
}

// text does not copy, since a span's bytes are immutable.
func text(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// decode fills a zero m from the field that outer is at. A strict caller is taking data into the log,
// and may not pass over a field that it does not know. Readers may, so that the log can grow some.
func (m *Mutation) decode(outer *wire.Reader, strict bool) (usual bool, err error) {
	outer.Prefetch()
	m.encoded = outer.Field()
	if m.decodeUsual(outer.Bytes()) {
		return true, nil
	}
	*m = Mutation{encoded: m.encoded}
	r := wire.Read(outer.Bytes())
	for r.Next() {
		switch r.Tag {
		case tagTable:
			m.table = text(r.Bytes())
		case tagOp:
			m.op = Op(min(r.Uint, 255))
		case tagKey:
			m.key = r.Bytes()
		case tagValue:
			m.value = r.Bytes()
		case tagPartition:
			m.placement, m.partition = byNumber, r.Uint
		case tagAll:
			m.placement, m.partition = byKey, 0
			if r.Uint != 0 {
				m.placement = everywhere
			}
		case tagOrdinal:
			m.ordinal = uint32(r.Uint)
		case tagSchema:
			m.schema = r.Uint
		case tagReplaced:
			m.replaced = r.Uint != 0
		case tagCopy:
			m.copy = Copy(min(r.Uint, 255))
		case tagCopied:
			m.copied = r.Uint != 0
		case tagPartial:
			m.partial = r.Uint != 0
		case tagPiece:
			m.isPiece = true
			if err := m.piece.decode(r.Bytes()); err != nil {
				return false, err
			}
		case tagUpdated:
			m.updated = r.Uint != 0
		case tagOrigin:
			m.origin = text(r.Bytes())
		default:
			if strict {
				return false, r.Unknown()
			}
		}
	}
	return false, r.Err()
}

// size returns the length of what appendTo writes after the field's head.
func (m *Mutation) size(ordinal uint32) int {
	size := wire.SizeBytes(len(m.table))
	if m.op != OpPut {
		size += wire.SizeVarint(uint64(m.op))
	}
	if m.key != nil {
		size += wire.SizeBytes(len(m.key))
	}
	if len(m.value) > 0 {
		size += wire.SizeBytes(len(m.value))
	}
	if m.placement != byKey {
		size += wire.SizeVarint(m.partition)
	}
	if ordinal != 0 {
		size += wire.SizeVarint(uint64(ordinal))
	}
	if m.schema != 0 {
		size += 9
	}
	if m.replaced {
		size += wire.SizeVarint(1)
	}
	if m.copy != NoCopy {
		size += wire.SizeVarint(uint64(m.copy))
	}
	if m.copied {
		size += wire.SizeVarint(1)
	}
	if m.partial {
		size += wire.SizeVarint(1)
	}
	if m.isPiece {
		size += wire.SizeBytes(len(m.piece.encode()))
	}
	if m.updated {
		size += wire.SizeVarint(1)
	}
	if m.origin != "" {
		size += wire.SizeBytes(len(m.origin))
	}
	return size
}

// appendTo appends the mutation as a field of an entry.
func (m *Mutation) appendTo(b []byte, ordinal uint32) []byte {
	b = wire.AppendHead(b, wire.Mutation, m.size(ordinal))
	b = wire.AppendBytes(b, tagTable, m.table)
	if m.op != OpPut {
		b = wire.AppendVarint(b, tagOp, uint64(m.op))
	}
	if m.key != nil {
		b = wire.AppendBytes(b, tagKey, m.key)
	}
	if len(m.value) > 0 {
		b = wire.AppendBytes(b, tagValue, m.value)
	}
	switch m.placement {
	case byNumber:
		b = wire.AppendVarint(b, tagPartition, m.partition)
	case everywhere:
		b = wire.AppendVarint(b, tagAll, 1)
	}
	if ordinal != 0 {
		b = wire.AppendVarint(b, tagOrdinal, uint64(ordinal))
	}
	if m.schema != 0 {
		b = wire.AppendFixed64(b, tagSchema, m.schema)
	}
	if m.replaced {
		b = wire.AppendVarint(b, tagReplaced, 1)
	}
	if m.copy != NoCopy {
		b = wire.AppendVarint(b, tagCopy, uint64(m.copy))
	}
	if m.copied {
		b = wire.AppendVarint(b, tagCopied, 1)
	}
	if m.partial {
		b = wire.AppendVarint(b, tagPartial, 1)
	}
	if m.isPiece {
		b = wire.AppendBytes(b, tagPiece, m.piece.encode())
	}
	if m.updated {
		b = wire.AppendVarint(b, tagUpdated, 1)
	}
	if m.origin != "" {
		b = wire.AppendBytes(b, tagOrigin, m.origin)
	}
	return b
}
