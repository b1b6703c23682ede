package server

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// CreateTable implements the call.
func (s *Server) CreateTable(ctx context.Context, request *pb.CreateTableRequest) (*pb.CreateTableResponse, error) {
	w, err := s.Writer(ctx)
	if err != nil {
		return nil, err
	}
	table, err := tableOf(w, request)
	if err != nil {
		return nil, err
	}
	if s.CheckTable != nil {
		if err := s.CheckTable(ctx, w, table); err != nil {
			return nil, err
		}
	}
	schema, changed, err := w.CreateTable(table)
	if err != nil {
		return nil, writer.ToStatus(err)
	}
	response := &pb.CreateTableResponse{Schema: new(pb.Schema), Changed: changed}
	return response, proto.Unmarshal(schema.Bytes(), response.GetSchema())
}

// tableOf returns the whole declaration that a request stands for.
func tableOf(w *writer.Writer, request *pb.CreateTableRequest) (record.Table, error) {
	schema := request.GetSchema()
	fields, err := fieldsOf(schema)
	table := record.Table{Name: schema.GetTable(), Columns: fields, Key: schema.GetKey(), Rescue: schema.GetRescue(), DeadLetters: schema.GetDeadLetters()}
	if err != nil {
		return table, rpc.Invalid(err)
	}
	if !request.GetAdds() {
		return table, nil
	}
	present, err := w.Table(table.Name)
	if err != nil {
		return table, err
	}
	old, err := record.TableOf(present)
	return old.With(table), err
}

func fieldsOf(schema *pb.Schema) (fields []column.Field, err error) {
	if message := schema.GetMessage(); len(schema.GetColumns()) == 0 && message != nil {
		descriptor, err := record.FindMessage(message.GetName(), message.GetDescriptors())
		if err != nil {
			return nil, err
		}
		return record.ColumnsOf(descriptor)
	}
	for _, c := range schema.GetColumns() {
		t, err := column.ParseType(c.GetType())
		if err != nil {
			return nil, fmt.Errorf("column %.255q: %w", c.GetName(), err)
		}
		fields = append(fields, column.Field{Name: c.GetName(), Type: t})
	}
	return fields, nil
}

// DropTable implements the call.
func (s *Server) DropTable(ctx context.Context, request *pb.DropTableRequest) (*pb.DropTableResponse, error) {
	w, err := s.Writer(ctx)
	if err == nil && s.CheckDrop != nil {
		err = s.CheckDrop(request.GetTable())
	}
	if err != nil {
		return nil, err
	}
	return new(pb.DropTableResponse), writer.ToStatus(w.DropTable(request.GetTable()))
}

// GetTables implements the call.
func (s *Server) GetTables(ctx context.Context, request *pb.GetTablesRequest) (*pb.GetTablesResponse, error) {
	w, err := s.Writer(ctx)
	if err != nil {
		return nil, err
	}
	schemas := w.Tables()
	if name := request.GetTable(); name != "" {
		schema, err := w.Table(name)
		schemas = []span.Schema{schema}
		if err != nil {
			return nil, err
		}
	}
	var response pb.GetTablesResponse
	for i, schema := range schemas {
		response.Schemas = append(response.Schemas, new(pb.Schema))
		if err := proto.Unmarshal(schema.Bytes(), response.GetSchemas()[i]); err != nil {
			return nil, err
		}
	}
	return &response, nil
}

// BindMessage implements the call.
func (s *Server) BindMessage(ctx context.Context, request *pb.BindMessageRequest) (*pb.BindMessageResponse, error) {
	w, err := s.Writer(ctx)
	if err != nil {
		return nil, err
	}
	schema, err := w.BindMessage(request.GetTable(), request.GetMessage().GetName(), request.GetMessage().GetDescriptors())
	return &pb.BindMessageResponse{SchemaId: schema.ID(), Schema: schema.Bytes()}, writer.ToStatus(err)
}
