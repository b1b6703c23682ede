package daemon_test

import (
	"bytes"
	"context"
	"net"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	"github.com/logplayer/logplayer/internal/testkit/memstore"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func serveShard(t *testing.T, store shard.Store) (url string) {
	listener := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() { _ = shard.Serve(t.Context(), listener, store, shard.Options{}) })
	return "grpc://" + listener.Addr().String()
}

func connect(t *testing.T, d *daemontest.Daemon) *client.Client {
	c := check.Must(client.New(d.Config.Listen, client.Options{}))
	t.Cleanup(func() { c.Close() })
	return c
}

func TestLargestEntriesReachEveryKindOfReader(t *testing.T) {
	var near, far memstore.Store
	log := daemontest.Start(t, "targets: [{name: near, url: "+serveShard(t, &near)+"}, {name: inside, url: bolt://kv}]")
	player := daemontest.Start(t, "log: {url: grpc://"+log.Config.Listen+"}\ntargets: [{name: far, tables: [t], url: "+serveShard(t, &far)+"}]")

	largest := span.Put("t", nil, bytes.Repeat([]byte("x"), limit.Entry-13))
	check.Equal(t, len(check.Must(span.NewTransaction(largest)).Bytes()), limit.Entry)
	p := check.Must(connect(t, log).Producer(t.Context(), client.ProducerOptions{MaxBuffered: 1 << 30}))
	want := []string{"small", string(largest.Value()), string(largest.Value())}
	for _, value := range want {
		check.Must(p.AppendWithCheckpoint(t.Context(), make([]byte, limit.Checkpoint), span.Put("t", nil, []byte(value))))
	}
	check.OK(t, p.Close(t.Context()))

	for _, d := range []*daemontest.Daemon{log, player} {
		c := connect(t, d)
		check.OK(t, c.Wait(t.Context(), 3))
		var read []string
		for e, err := range c.Read(t.Context(), client.ReadOptions{}) {
			check.OK(t, err)
			for m := range e.Mutations() {
				read = append(read, string(m.Value()))
			}
		}
		check.Equal(t, read, want)
	}
	check.Equal(t, near.State().Values, want)
	check.Equal(t, far.State().Values, want)
	_, err := connect(t, player).Producer(t.Context(), client.ProducerOptions{})
	check.Error(t, err, "producers must connect there", log.Config.Listen)
}

func batchOf(first uint64, mutations ...*pb.Mutation) *pb.AppendRequest {
	batch := &pb.Batch{FirstNumber: first}
	for _, m := range mutations {
		batch.Transactions = append(batch.Transactions, &pb.Transaction{Mutations: []*pb.Mutation{m}})
	}
	return &pb.AppendRequest{Step: &pb.AppendRequest_Batch{Batch: batch}}
}

// These requests come from protobuf's generated code and gRPC's own codec, as in any language.
func TestBadRequestEndsOnlyItsOwnStream(t *testing.T) {
	d := daemontest.Start(t, "")
	bystander := check.Must(connect(t, d).Producer(t.Context(), client.ProducerOptions{}))
	defer bystander.Close(t.Context())
	conn := check.Must(grpc.NewClient(d.Config.Listen, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
	defer conn.Close()

	open := func(name string) *pb.AppendRequest {
		return &pb.AppendRequest{Step: &pb.AppendRequest_Open{Open: &pb.Open{Producer: name}}}
	}
	good := &pb.Mutation{Table: "t"}
	garbage := &pb.AppendRequest{}
	garbage.ProtoReflect().SetUnknown([]byte{0x12, 0x03, 0x12, 0x7f, 0x00})
	for want, c := range map[string]struct {
		requests []any
		code     codes.Code
		appended uint64
	}{
		"must be an open":          {[]any{batchOf(1, good)}, codes.InvalidArgument, 0},
		"over the limit of 255":    {[]any{open(strings.Repeat("p", 256))}, codes.InvalidArgument, 0},
		"batch or a finish":        {[]any{open(""), wrapperspb.Bool(true)}, codes.InvalidArgument, 0},
		"malformed protobuf":       {[]any{open(""), garbage}, codes.InvalidArgument, 0},
		"where 2 comes next":       {[]any{open(""), batchOf(1, good), batchOf(3, good)}, codes.InvalidArgument, 1},
		"transaction 2: mutation":  {[]any{open(""), batchOf(1, good, &pb.Mutation{}, good)}, codes.InvalidArgument, 1},
		"limit of 16 MiB":          {[]any{open(""), batchOf(1, &pb.Mutation{Table: "t", Value: make([]byte, limit.Entry)})}, codes.InvalidArgument, 0},
		"over the limit of 17 MiB": {[]any{open(""), batchOf(1, &pb.Mutation{Table: "t", Value: make([]byte, 18<<20)})}, codes.ResourceExhausted, 0},
	} {
		t.Run(want, func(t *testing.T) {
			before := bystander.Progress().Index
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			call := check.Must(pb.NewLogClient(conn).Append(ctx))
			for _, request := range c.requests {
				_ = call.SendMsg(request) // Recv tells what went wrong
			}
			var acknowledged uint64
			response, err := call.Recv()
			for ; err == nil; response, err = call.Recv() {
				acknowledged = response.GetAcknowledgement().GetNumber()
			}
			check.Error(t, err, want)
			check.Equal(t, status.Code(err), c.code)
			check.Equal(t, acknowledged, c.appended)
			check.Must(bystander.Append(t.Context()))
			check.Equal(t, check.Must(bystander.Flush(t.Context())), before+c.appended+1)
		})
	}
}

func TestDaemonThatIsToldToPlayItselfSaysSo(t *testing.T) {
	d := daemontest.Start(t, "")
	d.Config.Log.Addr = d.Config.Listen
	d.Restart(t)
	check.Error(t, connect(t, d).Hold(t.Context(), "h", 0), "Point log.url at the one that does")
}
