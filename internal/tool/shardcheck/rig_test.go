package shardcheck_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/shardserver"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/flawed"
	"github.com/logplayer/logplayer/internal/tool/shardcheck"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/shard"
)

// A server serves a shard until its context ends, and then leaves the storage as a kill would.
type server func(context.Context, net.Listener) error

// start serves on a free port, and returns the options that check it.
func start(t *testing.T, serve server) shardcheck.Options {
	t.Helper()
	opts := shardcheck.Options{Addr: "127.0.0.1:0", Timeout: 2 * time.Minute, Passed: func(string) {}}
	stop := func() {}
	opts.Restart = func(context.Context) error {
		stop()
		listener, err := net.Listen("tcp", opts.Addr)
		if err != nil {
			return err
		}
		opts.Addr = listener.Addr().String()
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() {
			if err := serve(ctx, listener); err != nil {
				t.Error(err)
			}
		})
		stop = func() { cancel(); running.Wait() }
		return nil
	}
	if err := opts.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { stop() })
	return opts
}

func wantFailure(t *testing.T, opts shardcheck.Options, parts ...string) {
	t.Helper()
	_, err := shardcheck.Run(t.Context(), opts)
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want a failure that says %q", err, part)
		}
	}
}

func withSDK(disk *flawed.Disk) server {
	return func(ctx context.Context, listener net.Listener) error {
		defer disk.Crash()
		return shard.Serve(ctx, listener, disk.Open(), shard.Options{})
	}
}

// A bare shard has no judge, like one in another language: it hands each span to its store.
type bare struct {
	pb.UnimplementedShardServer
	disk       *flawed.Disk
	maxMessage int
	noSnapshot bool
	// answer sends a response, or spoils it.
	answer func(*pb.DeliverResponse, pb.Shard_DeliverServer) error
}

func newBare(flaw flawed.Flaw) *bare {
	return &bare{disk: flawed.NewDisk(flaw), maxMessage: rpc.MaxSpan,
		answer: func(r *pb.DeliverResponse, call pb.Shard_DeliverServer) error { return call.Send(r) }}
}

func (b *bare) serve(ctx context.Context, listener net.Listener) error {
	defer b.disk.Crash()
	s := rpc.NewServer(b.maxMessage)
	pb.RegisterShardServer(s, b)
	return rpc.Serve(ctx, s, listener)
}

func (b *bare) GetPosition(ctx context.Context, request *pb.GetPositionRequest) (*pb.GetPositionResponse, error) {
	pos, err := b.disk.Open().Position(ctx, request.GetLogName())
	response := &pb.GetPositionResponse{Position: rpc.FromPosition(pos)}
	if !b.noSnapshot {
		response.Features = []pb.Feature{pb.Feature_FEATURE_SNAPSHOT}
	}
	return response, err
}

func (b *bare) Snapshot(_ *pb.SnapshotRequest, call pb.Shard_SnapshotServer) error {
	return shardserver.Snapshot(call.Context(), b.disk.Open(), call.Send)
}

func (b *bare) Deliver(call pb.Shard_DeliverServer) error {
	store := b.disk.Open()
	for {
		message, err := rpc.Receive(call)
		if err != nil {
			return err
		}
		d, err := rpc.ParseDelivery(message)
		if err == nil && d.Number != 0 {
			err = b.apply(call, store, d)
		}
		if err != nil {
			return err
		}
	}
}

func (b *bare) apply(call pb.Shard_DeliverServer, store *flawed.Store, d rpc.Delivery) error {
	response := &pb.DeliverResponse{Number: d.Number}
	err := store.Apply(call.Context(), d.Log, d.Span)
	if bad, ok := errors.AsType[flawed.BadEntry](err); ok {
		response.Rejection = &pb.Rejection{Index: uint64(bad), Reason: err.Error()}
	} else if err != nil && !errors.Is(err, connector.ErrMoved) {
		return err
	}
	pos, err := store.Position(call.Context(), d.Log)
	if err != nil {
		return err
	}
	response.Position = rpc.FromPosition(pos)
	return b.answer(response, call)
}
