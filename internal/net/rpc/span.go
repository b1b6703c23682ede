package rpc

import (
	"bytes"
	"errors"

	"github.com/logplayer/logplayer/internal/base/wire"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// FromPosition converts to the generated type.
func FromPosition(p span.Position) *pb.Position {
	return &pb.Position{LogId: p.LogID(), Timeline: p.Timeline(), Index: p.Index(), Selector: p.Selector()}
}

// ToPosition converts from the generated type.
func ToPosition(p *pb.Position) span.Position {
	return span.NewPosition(p.GetLogId(), p.GetTimeline(), p.GetIndex(), p.GetSelector())
}

// FromSelector converts to the generated type.
func FromSelector(s span.Selector) *pb.Selector {
	i, n := s.Partition()
	return &pb.Selector{Tables: s.Tables(), Partition: i, Partitions: n}
}

// ToSelector converts from the generated type.
func ToSelector(s *pb.Selector) (span.Selector, error) {
	return span.NewSelector(s.GetTables(), s.GetPartition(), s.GetPartitions())
}

const (
	tagLogID    = 1<<3 | wire.Fixed64
	tagTimeline = 2<<3 | wire.Fixed64
	tagIndex    = 3<<3 | wire.Varint
	tagSelector = 4<<3 | wire.Fixed64

	tagFrom       = 1<<3 | wire.Bytes
	tagTo         = 2<<3 | wire.Bytes
	tagSchema     = 4<<3 | wire.Bytes
	tagSchemaID   = 1<<3 | wire.Fixed64
	tagSchemaBody = 2<<3 | wire.Bytes

	tagReadSpan = 1<<3 | wire.Bytes

	tagDeliverNumber = 1<<3 | wire.Varint
	tagDeliverLog    = 2<<3 | wire.Bytes
	tagDeliverSpan   = 3<<3 | wire.Bytes
	tagDeliverMove   = 4<<3 | wire.Varint

	// spanHead is room for all of a message but its log name and entries.
	spanHead = 128
)

func positionSize(p span.Position) int { return 3*9 + wire.SizeVarint(p.Index()) }

func appendPosition(b []byte, tag wire.Tag, p span.Position) []byte {
	b = wire.AppendHead(b, tag, positionSize(p))
	b = wire.AppendFixed64(b, tagLogID, p.LogID())
	b = wire.AppendFixed64(b, tagTimeline, p.Timeline())
	b = wire.AppendVarint(b, tagIndex, p.Index())
	return wire.AppendFixed64(b, tagSelector, p.Selector())
}

func parsePosition(b []byte) (span.Position, error) {
	var log, timeline, index, selector uint64
	r := wire.Read(b)
	for r.Next() {
		switch r.Tag {
		case tagLogID:
			log = r.Uint
		case tagTimeline:
			timeline = r.Uint
		case tagIndex:
			index = r.Uint
		case tagSelector:
			selector = r.Uint
		}
	}
	return span.NewPosition(log, timeline, index, selector), r.Err()
}

// spanFrame ends a message with a span. Its entries are not copied.
func spanFrame(head []byte, tag wire.Tag, s span.Span) frame {
	schemas := usedSchemas(s)
	size := wire.SizeBytes(positionSize(s.From())) + wire.SizeBytes(positionSize(s.To())) + s.Size() + len(schemas)
	head = wire.AppendHead(head, tag, size)
	head = appendPosition(appendPosition(head, tagFrom, s.From()), tagTo, s.To())
	return append(s.AppendPieces(append(make(frame, 0, 3), head)), schemas)
}

// usedSchemas returns the `schemas` fields of a span.
func usedSchemas(s span.Span) (fields []byte) {
	if s.Schemas() == (span.Schemas{}) {
		return nil
	}
	seen := map[uint64]bool{0: true}
	for e := range s.Entries() {
		for m := range e.Mutations() {
			if seen[m.SchemaID()] {
				continue
			}
			seen[m.SchemaID()] = true
			if schema, ok := e.Schema(m); ok {
				fields = wire.AppendHead(fields, tagSchema, 9+wire.SizeBytes(len(schema.Bytes())))
				fields = wire.AppendBytes(wire.AppendFixed64(fields, tagSchemaID, schema.ID()), tagSchemaBody, schema.Bytes())
			}
		}
	}
	return fields
}

// parseSchema copies, since a store may keep a schema for much longer than the message around it.
func parseSchema(item []byte) (span.Schema, error) {
	for r := wire.Read(item); r.Next(); {
		if r.Tag == tagSchemaBody {
			return span.DecodeSchema(bytes.Clone(r.Bytes()))
		}
	}
	return span.Schema{}, errors.New("a schema of the span is empty")
}

func parseSpan(b []byte, move bool) (s span.Span, err error) {
	var from, to span.Position
	var entries wire.Run
	var schemas []span.Schema
	r := wire.Read(b)
	for err == nil && r.Next() {
		switch r.Tag {
		case tagFrom:
			from, err = parsePosition(r.Bytes())
		case tagTo:
			to, err = parsePosition(r.Bytes())
		case wire.SpanEntry:
			entries.Add(r.Field())
		case tagSchema:
			var schema span.Schema
			schema, err = parseSchema(r.Bytes())
			schemas = append(schemas, schema)
		}
	}
	if err := errors.Join(err, r.Err()); err != nil {
		return span.Span{}, err
	}
	switch {
	case !move:
		s, err = span.Decode(from, to, entries.Bytes)
		return s.WithSchemas(span.Schemas{}.With(schemas...)), err
	case entries.Bytes != nil:
		return span.Span{}, errors.New("a move has no entries")
	}
	return span.Move(from, to), nil
}

// SendRead sends a ReadResponse.
func SendRead(stream Stream, s span.Span) error {
	return stream.SendMsg(spanFrame(make([]byte, 0, spanHead), tagReadSpan, s))
}

// ParseRead reads a ReadResponse.
func ParseRead(message []byte) (span.Span, error) {
	r := wire.Read(message)
	for r.Next() {
		if r.Tag == tagReadSpan {
			return parseSpan(r.Bytes(), false)
		}
	}
	return span.Span{}, errors.Join(errors.New("the response has no span"), r.Err())
}

// A Delivery is a DeliverRequest. A Number of 0 means that there is no span.
type Delivery struct {
	Number uint64
	Log    string
	Span   span.Span
	Move   bool
}

// SendDelivery sends a DeliverRequest.
func SendDelivery(stream Stream, d Delivery) error {
	head := wire.AppendBytes(make([]byte, 0, spanHead+len(d.Log)), tagDeliverLog, d.Log)
	if d.Number == 0 {
		return stream.SendMsg(frame{head})
	}
	if d.Move {
		head = wire.AppendVarint(head, tagDeliverMove, 1)
	}
	return stream.SendMsg(spanFrame(wire.AppendVarint(head, tagDeliverNumber, d.Number), tagDeliverSpan, d.Span))
}

// ParseDelivery reads a DeliverRequest.
func ParseDelivery(message []byte) (d Delivery, err error) {
	var encoded []byte
	r := wire.Read(message)
	for r.Next() {
		switch r.Tag {
		case tagDeliverNumber:
			d.Number = r.Uint
		case tagDeliverLog:
			d.Log = string(r.Bytes())
		case tagDeliverSpan:
			encoded = r.Bytes()
		case tagDeliverMove:
			d.Move = r.Uint != 0
		}
	}
	d.Span, err = parseSpan(encoded, d.Move)
	return d, errors.Join(err, r.Err())
}
