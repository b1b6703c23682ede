package client

import (
	"context"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/descriptor"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// BindMessage returns the schema id under which a registered table takes protobuf messages of a
// type. A record is then span.Put(table, nil, encoded).WithSchema(id). Fields go to the columns of
// their names; one that fits none is an error, unless the table has a rescue column.
//
// A record in JSON needs no id.
func (c *Client) BindMessage(ctx context.Context, table string, message protoreflect.MessageDescriptor) (id uint64, err error) {
	request := &pb.BindMessageRequest{Table: table, Message: &pb.MessageType{Name: string(message.FullName()), Descriptors: descriptor.Files(message)}}
	err = c.persistOn(ctx, func() need { return anyNode }, func(at report, _ func()) error {
		response, err := pb.NewLogClient(at.conn).BindMessage(ctx, request)
		id = response.GetSchemaId()
		if err == nil && !c.pool.single() {
			c.bound.Store(id, response.GetSchema())
		}
		return err
	})
	return id, err
}

// introduce has a stream's node adopt the schemas of a batch, which may have been bound on another.
func (c *Client) introduce(call pb.Log_AppendClient, batch rpc.Batch, adopted map[uint64]bool) error {
	for _, t := range batch.Transactions {
		for _, id := range t.SchemaIDs() {
			if adopted[id] {
				continue
			}
			if schema, ok := c.bound.Load(id); ok {
				adopted[id] = true
				if err := call.Send(&pb.AppendRequest{Step: &pb.AppendRequest_Adopt{Adopt: &pb.Adopt{Schema: schema.([]byte)}}}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
