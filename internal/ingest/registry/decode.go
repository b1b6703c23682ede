package registry

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/avro"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/logplayer/logplayer/internal/ingest/formats"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
)

const frameBytes = 5

// IsFramed reports whether a value starts as one that names a schema does. No text does.
func IsFramed(value []byte) bool { return len(value) >= frameBytes && value[0] == 0 }

// A schema is of Avro or protobuf, or else of JSON.
type schema struct {
	avro  *avro.Schema
	proto protoreflect.FileDescriptor
	// isScalar means that it is of Avro, and no record.
	isScalar bool
}

// compile is given the schema's own document last.
func compile(documents []document) (s *schema, err error) {
	s = new(schema)
	switch own := documents[len(documents)-1]; cmp.Or(own.Type, "AVRO") {
	case "JSON":
	case "AVRO":
		var named avro.SchemaCache
		for i := 0; i < len(documents) && err == nil; i++ {
			s.avro, err = named.Parse(documents[i].Text, avro.WithLaxNames(nil))
		}
		s.isScalar = err == nil && s.avro.Root().Type != "record"
	case "PROTOBUF":
		s.proto, err = compileProto(own.name, documents)
	default:
		err = fmt.Errorf("it is of the type %.40q, and not Avro, protobuf or JSON", own.Type)
	}
	return s, err
}

func compileProto(name string, documents []document) (protoreflect.FileDescriptor, error) {
	texts := map[string]string{}
	for _, d := range documents {
		texts[d.name] = d.Text
	}
	resolver := protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		text, exists := texts[path]
		if !exists {
			return protocompile.SearchResult{}, fmt.Errorf("its import %.200q is not among its references", path)
		}
		// Some serializers register a descriptor in base64, and a registry may hand that back as it is.
		described := new(descriptorpb.FileDescriptorProto)
		if encoded, err := base64.StdEncoding.DecodeString(text); err == nil && proto.Unmarshal(encoded, described) == nil {
			described.Name = &path
			return protocompile.SearchResult{Proto: described}, nil
		}
		return protocompile.SearchResult{Source: strings.NewReader(text)}, nil
	})
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolver), MaxParallelism: 1}
	// With a caller's context, that one's leaving would be remembered as a fault of the schema.
	files, err := compiler.Compile(context.Background(), name)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

// A Decoder spells framed values as JSON objects. It is for one goroutine.
type Decoder struct {
	client   *Client
	spellers map[use]speller
	out      []byte
}

// A use is a schema for one table's columns, and for protobuf one of its messages.
type use struct {
	id              uint32
	columns         *column.Field
	scalar, message string
}

type speller func(out, value []byte) ([]byte, error)

const maxSpellers = 32

// NewDecoder returns nil for a nil client.
func (c *Client) NewDecoder() *Decoder {
	if c == nil {
		return nil
	}
	return &Decoder{client: c, spellers: map[use]speller{}}
}

// Decode returns a value for which IsFramed holds as a payload for some columns, which may be none. An Avro value that is no
// record is wrapped in an object, as the field named scalar. The result lasts until the next call.
func (d *Decoder) Decode(ctx context.Context, framed []byte, columns []column.Field, scalar string) (payload []byte, isWrapped bool, err error) {
	u := use{id: binary.BigEndian.Uint32(framed[1:]), scalar: scalar}
	if len(columns) > 0 {
		u.columns = &columns[0]
	}
	s, err := d.client.schema(ctx, u.id)
	if err == nil {
		payload, err = d.decode(s, u, framed[frameBytes:], columns)
	}
	if err != nil {
		return nil, false, fmt.Errorf("schema %d: %w", u.id, err)
	}
	return payload, s.isScalar, nil
}

func (d *Decoder) decode(s *schema, u use, value []byte, columns []column.Field) (_ []byte, err error) {
	if s.avro == nil && s.proto == nil {
		return value, nil
	}
	var message protoreflect.MessageDescriptor
	if s.proto != nil {
		message, value, err = messageOf(s.proto, value)
		if err != nil {
			return nil, err
		}
		u.message = string(message.FullName())
	}
	spell := d.spellers[u]
	if spell == nil {
		if s.avro != nil {
			spell, err = formats.AvroSpeller(s.avro, columns, u.scalar)
		} else {
			spell, err = protoSpeller(message)
		}
		if err != nil {
			return nil, err
		}
		if len(d.spellers) >= maxSpellers {
			clear(d.spellers)
		}
		d.spellers[u] = spell
	}
	if cap(d.out) > 64<<10 { // since every connection has a decoder
		d.out = nil
	}
	d.out, err = spell(d.out[:0], value)
	return d.out, err
}

var errNoMessage = errors.New("the value names a message that it does not have")

// messageOf reads the path to a file's message that precedes a protobuf value. A path of no steps is the first message.
func messageOf(file protoreflect.FileDescriptor, value []byte) (message protoreflect.MessageDescriptor, rest []byte, err error) {
	steps, size := binary.Varint(value)
	messages := file.Messages()
	if size <= 0 || steps < 0 || messages.Len() == 0 {
		return nil, nil, errNoMessage
	}
	message, rest = messages.Get(0), value[size:]
	for range steps {
		i, size := binary.Varint(rest)
		if size <= 0 || i < 0 || i >= int64(messages.Len()) {
			return nil, nil, errNoMessage
		}
		message, rest = messages.Get(int(i)), rest[size:]
		messages = message.Messages()
	}
	return message, rest, nil
}

// protoSpeller reads a message as a table that was made from its .proto would.
func protoSpeller(message protoreflect.MessageDescriptor) (speller, error) {
	fields, err := record.ColumnsOf(message)
	if err != nil {
		return nil, err
	}
	batch := column.NewBatch(fields)
	decoder, err := record.Format{Fields: fields, Message: message}.NewDecoder(batch)
	return func(out, value []byte) ([]byte, error) {
		defer func() {
			batch.Reset()
			if len(value) > 64<<10 {
				batch.Release()
			}
		}()
		row := batch.AddRow()
		if err := decoder.Decode(value, row); err != nil {
			return out, err
		}
		return record.AppendObject(out, batch.Columns, row), nil
	}, err
}
