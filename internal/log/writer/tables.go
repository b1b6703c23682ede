package writer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/descriptor"
	"github.com/logplayer/logplayer/internal/row/record"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// Table returns the present schema of a registered table, which is the one for JSON.
func (w *Writer) Table(name string) (span.Schema, error) {
	schema, ok := (*w.tables.Load())[name]
	if !ok {
		return schema, rpc.Coded(codes.NotFound, problem.Errorf("there is no table %.255q", name).
			Fix("To register it: logplayer table create %.300s --columns NAME:TYPE,…", words.Arg(name)))
	}
	return schema, nil
}

// Tables returns the present schemas of all registered tables, by name.
func (w *Writer) Tables() (schemas []span.Schema) {
	tables := *w.tables.Load()
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		schemas = append(schemas, tables[name])
	}
	return schemas
}

// CreateTable registers a table or adds optional columns or units to it, and returns once that is durable.
func (w *Writer) CreateTable(name string, fields []column.Field, rescue bool) (schema span.Schema, changed bool, err error) {
	if err := errors.Join(limit.CheckName("table", name), record.CheckColumns(fields)); err != nil {
		return schema, false, rpc.Invalid(err)
	}
	w.tablesMu.Lock()
	defer w.tablesMu.Unlock()
	tables := maps.Clone(*w.tables.Load())
	old, exists := tables[name]
	if exists {
		fields, err = extend(old, fields, rescue)
		if err != nil {
			return schema, false, cannotExtend(name, err)
		}
	}
	described := &pb.Schema{Table: name, Rescue: rescue}
	for _, f := range fields {
		described.Columns = append(described.Columns, &pb.Column{Name: f.Name, Type: f.String()})
	}
	schema, err = w.encodeAndAdd(described)
	if err != nil || schema.ID() == old.ID() {
		return schema, false, err
	}
	if err := w.Commit(wal.Note{Key: tablePrefix + name, Value: binary.BigEndian.AppendUint64(nil, schema.ID())}); err != nil {
		return schema, false, err
	}
	tables[name] = schema
	w.tables.Store(&tables)
	return schema, true, nil
}

// CheckTable returns the error with which CreateTable would refuse to change a table that exists.
func (w *Writer) CheckTable(name string, fields []column.Field, rescue bool) error {
	old, exists := (*w.tables.Load())[name]
	if !exists {
		return nil
	}
	if _, err := extend(old, fields, rescue); err != nil {
		return cannotExtend(name, err)
	}
	return nil
}

func cannotExtend(name string, err error) error {
	return rpc.Conflict(problem.Errorf("%w", err).
		Fix("Table %q can only gain optional columns and units; for another change, register a new table", name))
}

func extend(old span.Schema, fields []column.Field, rescue bool) ([]column.Field, error) {
	format, err := record.FormatOf(old)
	if err != nil {
		return nil, err
	}
	if old.Rescue() && !rescue {
		return nil, errors.New("the table has a rescue column, which cannot be removed")
	}
	return column.Extend(format.Fields, fields)
}

// BindMessage returns, once it is durable, the schema under which a table takes a protobuf message.
func (w *Writer) BindMessage(table, name string, descriptors []byte) (span.Schema, error) {
	schema, err := w.Table(table)
	if err != nil {
		return schema, err
	}
	message, err := record.FindMessage(name, descriptors)
	if err != nil {
		return schema, rpc.Invalid(err)
	}
	described := new(pb.Schema)
	if err := proto.Unmarshal(schema.Bytes(), described); err != nil {
		return schema, err
	}
	described.Message = &pb.MessageType{Name: name, Descriptors: descriptor.Files(message)}
	schema, err = w.encodeAndAdd(described)
	if err != nil {
		return schema, err
	}
	return schema, w.Commit()
}

// Adopt adds a schema that BindMessage returned on another node, or here before the table gained columns.
func (w *Writer) Adopt(encoded []byte) error {
	schema, err := span.DecodeSchema(bytes.Clone(encoded))
	if err != nil {
		return rpc.Invalid(err)
	}
	present, err := w.Table(schema.Table())
	if err != nil {
		return err
	}
	format, err := record.FormatOf(present)
	if err == nil && (!schema.Registered() || len(schema.Key()) > 0) {
		err = errors.New("the schema is a source's")
	}
	if err == nil {
		_, err = extend(schema, format.Fields, present.Rescue())
	}
	if err != nil {
		return rpc.Conflict(fmt.Errorf("table %q of log %q is not as on the node that the message was bound on: %w", schema.Table(), w.name, err))
	}
	return w.addDecodable(schema)
}

func (w *Writer) encodeAndAdd(described *pb.Schema) (span.Schema, error) {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(described)
	if err != nil {
		return span.Schema{}, rpc.Invalid(err)
	}
	schema, err := span.DecodeSchema(encoded)
	if err != nil {
		return schema, rpc.Invalid(err)
	}
	return schema, w.addDecodable(schema)
}

// addDecodable adds a schema, if records can be decoded by it.
func (w *Writer) addDecodable(schema span.Schema) error {
	trial, err := w.checker.Begin(schema)
	if err != nil {
		message, _ := schema.Message()
		return rpc.Invalid(fmt.Errorf("message %s does not fit table %q: %w", message, schema.Table(), err))
	}
	trial.End()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.addSchemas([]span.Schema{schema})
}

func (w *Writer) loadTables(ids map[string][]byte) error {
	tables := map[string]span.Schema{}
	for name, id := range ids {
		var ok bool
		if len(id) == 8 {
			tables[name], ok = w.schemas.Load().Get(binary.BigEndian.Uint64(id))
		}
		if !ok {
			return fmt.Errorf("the log lacks the schema of table %q", name)
		}
	}
	w.tables.Store(&tables)
	return nil
}
