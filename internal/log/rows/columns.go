package rows

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// GetColumns implements the call.
func (s *Service) GetColumns(ctx context.Context, request *pb.GetColumnsRequest) (*pb.GetColumnsResponse, error) {
	selector, err := span.NewSelector(request.GetTables(), 0, 0)
	if err != nil {
		return nil, invalid(err)
	}
	catalog, ok := s.log.(Catalog)
	if !ok {
		return nil, status.Error(codes.FailedPrecondition, "this daemon only plays a remote log, and does not know its tables. "+
			"Connect to the daemon that keeps the log, or give a schema with the columns that you want")
	}
	schemas, err := catalog.Schemas(ctx)
	if err != nil {
		return nil, withCode(err)
	}
	fields, err := columnsOf(s.withoutDropped(slices.Collect(schemas.All())), selector)
	if err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "%v. Read fewer tables, or give a schema with the columns that you want", err)
	}
	response := new(pb.GetColumnsResponse)
	for _, f := range fields {
		response.Columns = append(response.Columns, &pb.Column{Name: f.Name, Type: f.String()})
	}
	response.Arrow, err = newEncoder(fields).encode()
	return response, err
}

// withoutDropped leaves out the schemas that a table had before it was dropped and registered anew, since their
// columns may conflict with the present ones. Only the log's writer knows which those are.
func (s *Service) withoutDropped(schemas []span.Schema) []span.Schema {
	log, ok := s.log.(interface{ CurrentWriter() *writer.Writer })
	if !ok {
		return schemas
	}
	w := log.CurrentWriter()
	return slices.DeleteFunc(schemas, func(schema span.Schema) bool { return w != nil && w.IsReplaced(schema) })
}

// columnsOf returns the columns that the selector's mutations may need.
func columnsOf(schemas []span.Schema, selector span.Selector) ([]column.Field, error) {
	schemas = slices.DeleteFunc(schemas, func(s span.Schema) bool {
		message, _ := s.Message() // a schema with a protobuf message has the same columns as the table's JSON schema
		return message != "" || !selector.TakesTable(s.Table())
	})
	// Schemas have no timestamps. Most changes add a column, so the number of columns approximates their order.
	slices.SortFunc(schemas, func(a, b span.Schema) int {
		return cmp.Or(cmp.Compare(a.Table(), b.Table()), len(a.Columns())-len(b.Columns()), cmp.Compare(a.ID(), b.ID()))
	})
	formats, err := formatsOf(schemas)
	if err != nil {
		return nil, err
	}
	fields, last := slices.Clone(record.Metadata), []column.Field(nil)
	for i, format := range formats {
		fields, err = column.Union(fields, format.Fields)
		if err != nil {
			return nil, fmt.Errorf("table %q: %w", schemas[i].Table(), err)
		}
		if format.Rescue {
			last = []column.Field{record.Rescued}
		}
	}
	mayLackSchema := func(pattern string) bool {
		return strings.Contains(pattern, "*") || !slices.ContainsFunc(schemas, func(s span.Schema) bool { return s.Table() == pattern })
	}
	if patterns := selector.Tables(); len(patterns) == 0 || slices.ContainsFunc(patterns, mayLackSchema) {
		last = append(last, record.Value)
	}
	return append(fields, last...), nil
}

// formatsOf returns the schemas' formats, in which a source's column has one type for all that it has had.
func formatsOf(schemas []span.Schema) (formats []record.Format, err error) {
	type place struct{ table, column string }
	types := map[place]column.Type{}
	for _, schema := range schemas {
		format, err := formatOf(schema)
		if err != nil {
			return nil, fmt.Errorf("table %q: %w", schema.Table(), err)
		}
		formats = append(formats, format)
		if schema.Registered() {
			continue
		}
		for _, f := range format.Fields {
			if other, seen := types[place{schema.Table(), f.Name}]; seen {
				f.Type = commonType(f.Type, other)
			}
			types[place{schema.Table(), f.Name}] = f.Type
		}
	}
	for i, schema := range schemas {
		for j, f := range formats[i].Fields {
			if !schema.Registered() {
				formats[i].Fields[j].Type = types[place{schema.Table(), f.Name}]
			}
		}
	}
	return formats, nil
}

// formatOf names a schema's columns as a new Delta table would, except that it allows any character.
func formatOf(schema span.Schema) (record.Format, error) {
	format, err := record.FormatOf(schema)
	if err != nil {
		return format, err
	}
	if schema.Registered() {
		return format.NamedInOrder(), nil
	}
	named, renamed := record.Naming{}.Apply(format)
	// Renames are not stored here. If one had to avoid another column's name, a name in a running query could
	// come to mean a different column.
	indexes := column.Indexes(format.Fields)
	for name := range renamed {
		if _, taken := indexes[name+"_2"]; taken {
			return format, fmt.Errorf("column %q needs the name %q, which another column has", name, name+"_2")
		}
	}
	return named, nil
}

// parseColumns reads the columns that a reader wants.
func parseColumns(columns []*pb.Column) (fields []column.Field, err error) {
	if len(columns) == 0 {
		return nil, errors.New("no column is wanted")
	}
	count := 0
	for _, c := range columns {
		t, err := column.ParseType(c.GetType())
		err = cmp.Or(limit.CheckName("column", c.GetName()), err)
		if err != nil {
			return nil, fmt.Errorf("column %.255q: %w", c.GetName(), err)
		}
		count += countFields(t)
		if count > 2*column.MaxFields { // twice the limit leaves room for LogPlayer's own columns
			return nil, column.ErrTooMany
		}
		fields = append(fields, column.Field{Name: c.GetName(), Type: t})
	}
	plain, err := column.Union(nil, fields)
	switch {
	case err != nil || len(plain) < len(fields):
		return nil, errors.New("two wanted columns have one name, apart from case")
	case column.Format(plain) != column.Format(fields):
		return nil, errors.New("a wanted column has a unit or zone, is json or is `not null`. Ask for the plain type, which may be null")
	}
	_, err = column.Union(append(slices.Clip(record.Metadata), record.Rescued, record.Value), fields)
	return fields, err
}

func countFields(t column.Type) int {
	count := 1
	for _, f := range t.Fields {
		count += countFields(f.Type)
	}
	return count
}
