package client_test

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

func TestARecordThatDoesNotFitIsNeverAcknowledged(t *testing.T) {
	d, c := start(t, "")
	conn := check.Must(rpc.Dial(d.Config.Listen))
	defer conn.Close()
	for _, table := range []string{"waits", "other"} {
		columns := []*pb.Column{{Name: "seconds", Type: "short"}, {Name: "nanos", Type: "long"}}
		check.Must(pb.NewLogClient(conn).CreateTable(t.Context(), &pb.CreateTableRequest{Schema: &pb.Schema{Table: table, Columns: columns}}))
	}
	duration := new(durationpb.Duration).ProtoReflect().Descriptor()
	_, err := c.BindMessage(t.Context(), "waits", new(pb.Hold).ProtoReflect().Descriptor())
	check.Error(t, err, `message logplayer.v1.Hold does not fit table "waits": field "name"`)
	_, err = c.BindMessage(t.Context(), "absent", new(emptypb.Empty).ProtoReflect().Descriptor())
	check.Equal(t, status.Code(err), codes.NotFound)
	id := check.Must(c.BindMessage(t.Context(), "waits", duration))
	d.Restart(t)
	check.Equal(t, check.Must(c.BindMessage(t.Context(), "waits", duration)), id)

	wait := func(table string, seconds int64) span.Mutation {
		return span.Put(table, nil, check.Must(proto.Marshal(&durationpb.Duration{Seconds: seconds}))).WithSchema(id)
	}
	for cause, bad := range map[string]span.Mutation{
		`field "seconds": it is out of range for short`: wait("waits", 1<<20),
		`is not one of table "other"`:                   wait("other", 1),
		`is not one of table "absent"`:                  wait("absent", 1),
		"its key is not UTF-8":                          span.Delete("waits", []byte{0xff}),
	} {
		p := open(t, c, client.ProducerOptions{Name: cause})
		check.Must(p.Append(t.Context(), wait("waits", 0), span.Put("waits", nil, []byte(`{"nanos":1}`))))
		check.Must(p.Append(t.Context(), wait("waits", 2), bad))
		_, _ = p.Append(t.Context(), wait("waits", 3)) // it may have failed already
		check.Error(t, p.Close(t.Context()), "transaction 2: record 2, for table", cause)
		check.Equal(t, p.Progress().Number, 1)
		check.Equal(t, check.Must(c.Progress(t.Context(), cause)).Number, 1)
	}
}
