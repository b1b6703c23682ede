package logservice

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/column"
	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/record"
	"github.com/logplayer/logplayer/internal/words"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

// Table returns the present schema of a registered table, which is the one for JSON.
func (s *Service) Table(name string) (span.Schema, error) {
	schema, ok := (*s.tables.Load())[name]
	if !ok {
		return schema, coded(codes.NotFound, fmt.Errorf("there is no table %.255q. To register it: logplayer table create %.300s --columns NAME:TYPE,…", name, words.Arg(name)))
	}
	return schema, nil
}

// Tables returns the present schemas of all registered tables, by name.
func (s *Service) Tables() (schemas []span.Schema) {
	tables := *s.tables.Load()
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		schemas = append(schemas, tables[name])
	}
	return schemas
}

// CreateTable registers a table or adds optional columns to it, and returns once that is durable.
func (s *Service) CreateTable(name string, fields []column.Field, rescue bool) (schema span.Schema, changed bool, err error) {
	if err := errors.Join(limit.CheckName("table", name), record.CheckColumns(fields)); err != nil {
		return schema, false, invalid(err)
	}
	s.tablesMu.Lock()
	defer s.tablesMu.Unlock()
	tables := maps.Clone(*s.tables.Load())
	old, exists := tables[name]
	if exists {
		if fields, err = extend(old, fields, rescue); err != nil {
			return schema, false, conflict(fmt.Errorf("%w. Table %q can only gain optional columns; for another change, register a new table", err, name))
		}
	}
	described := &pb.Schema{Table: name, Rescue: rescue}
	for _, f := range fields {
		described.Columns = append(described.Columns, &pb.Column{Name: f.Name, Type: f.String()})
	}
	if schema, err = s.keepSchema(described); err != nil {
		return schema, false, err
	}
	if err := s.commit(wal.Note{Key: tablePrefix + name, Value: binary.BigEndian.AppendUint64(nil, schema.ID())}); err != nil {
		return schema, false, err
	}
	tables[name] = schema
	s.tables.Store(&tables)
	return schema, schema.ID() != old.ID(), nil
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
func (s *Service) BindMessage(table, name string, descriptors []byte) (span.Schema, error) {
	schema, err := s.Table(table)
	if err != nil {
		return schema, err
	}
	message, err := record.FindMessage(name, descriptors)
	if err != nil {
		return schema, invalid(err)
	}
	described := new(pb.Schema)
	if err := proto.Unmarshal(schema.Bytes(), described); err != nil {
		return schema, err
	}
	described.Message = &pb.MessageType{Name: name, Descriptors: record.Descriptors(message)}
	if schema, err = s.keepSchema(described); err != nil {
		return schema, err
	}
	return schema, s.commit()
}

// keepSchema adds a schema, if records can be decoded by it.
func (s *Service) keepSchema(described *pb.Schema) (span.Schema, error) {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(described)
	if err != nil {
		return span.Schema{}, invalid(err)
	}
	schema, err := span.DecodeSchema(encoded)
	if err != nil {
		return schema, invalid(err)
	}
	trial, err := s.checker.Begin(schema)
	if err != nil {
		return schema, invalid(fmt.Errorf("message %s does not fit table %q: %w", described.GetMessage().GetName(), schema.Table(), err))
	}
	trial.End()
	return schema, s.AddSchema(schema)
}

func (s *Service) loadTables(ids map[string][]byte) error {
	tables := map[string]span.Schema{}
	for name, id := range ids {
		var ok bool
		if len(id) == 8 {
			tables[name], ok = s.schemas.Load().Get(binary.BigEndian.Uint64(id))
		}
		if !ok {
			return fmt.Errorf("the log lacks the schema of table %q", name)
		}
	}
	s.tables.Store(&tables)
	return nil
}
