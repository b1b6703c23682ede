package client

import (
	"context"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/logplayer/logplayer/internal/record"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// BindMessage returns the schema id under which a registered table takes protobuf messages of a
// type. A record is then span.Put(table, nil, encoded).WithSchema(id). Fields go to the columns of
// their names; one that fits none is an error, unless the table has a rescue column.
//
// A record in JSON needs no id.
func (c *Client) BindMessage(ctx context.Context, table string, message protoreflect.MessageDescriptor) (id uint64, err error) {
	request := &pb.BindMessageRequest{Table: table, Message: &pb.MessageType{Name: string(message.FullName()), Descriptors: record.Descriptors(message)}}
	err = c.persist(ctx, func(func()) error {
		response, err := pb.NewLogClient(c.conn).BindMessage(ctx, request)
		id = response.GetSchemaId()
		return err
	})
	return id, err
}
