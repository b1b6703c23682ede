package jsonl

import (
	"fmt"
	"strconv"

	"github.com/logplayer/logplayer/internal/row/describe"
	"github.com/logplayer/logplayer/span"
)

// AppendExtendedEntry is AppendEntry with all that a source may add to a mutation, which Parser refuses.
func AppendExtendedEntry(b []byte, e span.Entry) []byte { return appendEntry(b, e, true) }

// appendMarks appends the members that only an extended entry has.
func appendMarks(b []byte, m span.Mutation) []byte {
	b = appendFlag(b, "replaced", m.Replaced())
	if m.Copy() != span.NoCopy {
		b = appendString(append(b, `,"copy":`...), describe.Copy(m.Copy()))
	}
	b = appendFlag(appendFlag(b, "copied", m.Copied()), "partial", m.Partial())
	if piece, isPiece := m.Piece(); isPiece {
		b = fmt.Appendf(b, `,"piece":{"offset":%d,"last":%t`, piece.Offset, piece.Last)
		b = append(appendFlag(b, "optional", piece.Optional), '}')
	}
	return b
}

func appendFlag(b []byte, name string, set bool) []byte {
	if !set {
		return b
	}
	return append(append(append(b, `,"`...), name...), `":true`...)
}

// appendAlteration appends an alter's value. The schema is zero where it is not known, as in an audit record.
func appendAlteration(b []byte, m span.Mutation, after span.Schema) []byte {
	a, err := m.Alteration()
	if err != nil { // a later release may have written it
		return appendBase64(b, "value", m.Value())
	}
	b = appendString(append(b, `,"alter":{"kind":`...), describe.Kind(a.Kind))
	b = appendList(b, "changes", describe.Changes(a, after), appendString[string])
	if len(a.Defaults) > 0 {
		b = appendJSON(b, "defaults", a.Defaults)
	}
	b = appendList(b, "partitions", a.Partitions, func(b []byte, id uint32) []byte { return strconv.AppendUint(b, uint64(id), 10) })
	return append(appendFlag(b, "replaced", a.Replaced), '}')
}

// appendList appends nothing for an empty list.
func appendList[T any](b []byte, name string, items []T, appendItem func([]byte, T) []byte) []byte {
	if len(items) == 0 {
		return b
	}
	b = append(append(append(b, `,"`...), name...), `":`...)
	separator := byte('[')
	for _, item := range items {
		b, separator = appendItem(append(b, separator), item), ','
	}
	return append(b, ']')
}
