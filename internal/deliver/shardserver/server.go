// Package shardserver offers a store as the gRPC service Shard. It is the body of package shard, kept apart so that
// the daemon's own stores can share its snapshots and backups.
package shardserver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

type server struct {
	pb.UnimplementedShardServer
	store     apply.Store
	applier   *apply.Applier
	receivers sync.WaitGroup
}

// Options is shard.Options.
type Options struct {
	TLS                *tls.Config
	Tokens, ReadTokens []string
}

var needs = secure.Needs{
	pb.Shard_GetPosition_FullMethodName: secure.Read,
	pb.Shard_Snapshot_FullMethodName:    secure.Read,
	pb.Shard_Get_FullMethodName:         secure.Read,
	pb.Shard_BackUp_FullMethodName:      secure.Read,
}

// Serve is shard.Serve.
func Serve(ctx context.Context, listener net.Listener, store apply.Store, opts Options) error {
	var grants []secure.Grant
	for _, token := range opts.ReadTokens {
		grants = append(grants, secure.Grant{Name: "reader", Token: token, Rights: secure.Read})
	}
	for _, token := range opts.Tokens {
		grants = append(grants, secure.Grant{Name: "player", Token: token, Rights: secure.All})
	}
	for _, g := range grants {
		if err := secure.CheckToken(g.Token); err != nil {
			return errors.Join(fmt.Errorf("the shard's options: %w", err), listener.Close())
		}
	}
	var guard secure.Guard
	guard.SetGrants(grants)
	s := &server{store: store, applier: apply.New(store)}
	defer s.receivers.Wait()
	grpcServer := rpc.NewServer(rpc.MaxSpan, guard.ServerOptions(opts.TLS, needs)...)
	pb.RegisterShardServer(grpcServer, s)
	return rpc.Serve(ctx, grpcServer, listener)
}

func (s *server) GetPosition(ctx context.Context, request *pb.GetPositionRequest) (*pb.GetPositionResponse, error) {
	if err := limit.CheckName("log", request.GetLogName()); err != nil {
		return nil, invalid(err)
	}
	pos, err := s.store.Position(ctx, request.GetLogName())
	if err != nil {
		return nil, failed(err)
	}
	response := &pb.GetPositionResponse{Position: rpc.FromPosition(pos)}
	if _, ok := s.store.(snapshotter); ok {
		response.Features = append(response.Features, pb.Feature_FEATURE_SNAPSHOT)
	}
	if _, ok := s.store.(getter); ok {
		response.Features = append(response.Features, pb.Feature_FEATURE_GET)
	}
	if _, ok := s.store.(apply.Emptier); ok {
		response.Features = append(response.Features, pb.Feature_FEATURE_EMPTY)
	}
	abilities := connector.AbilitiesOf(s.store)
	if abilities.Merges {
		response.Features = append(response.Features, pb.Feature_FEATURE_MERGE)
	}
	if abilities.Migrates {
		response.Features = append(response.Features, pb.Feature_FEATURE_MIGRATE)
	}
	if _, ok := s.store.(backupSender); ok {
		response.Features = append(response.Features, pb.Feature_FEATURE_BACK_UP)
	}
	return response, nil
}

// Deliver commits in this goroutine, while another receives the spans of the next group.
func (s *server) Deliver(call pb.Shard_DeliverServer) error {
	first, err := receive(call)
	if err != nil {
		return ignoreEOF(err)
	}
	if err := limit.CheckName("log", first.Log); err != nil {
		return invalid(err)
	}
	ctx := call.Context()
	session := s.applier.Open(first.Log)
	defer session.Close()
	s.receivers.Go(func() { // gRPC lets it out of a receive only once this handler has returned
		session.End(feed(ctx, call, session, first))
	})
	for {
		answer, err := session.Receive(ctx)
		if end, ok := errors.AsType[streamEnd](err); ok && end.move != nil {
			return s.move(call, *end.move)
		} else if ok {
			return ignoreEOF(end.error)
		} else if err != nil {
			return failed(err)
		}
		response := &pb.DeliverResponse{Number: answer.Number, Position: rpc.FromPosition(answer.Position), WantsMarker: answer.WantsMarker}
		if r := answer.Rejection; r != nil {
			response.Rejection = &pb.Rejection{Index: r.Index, Reason: clip(r.Reason), Remedy: clip(r.Remedy)}
		}
		if err := call.Send(response); err != nil {
			return err
		}
	}
}

// A streamEnd distinguishes an error of the stream from one of the store, which may be io.EOF too.
type streamEnd struct {
	error
	move *rpc.Delivery // a move is the last request of its stream
}

func feed(ctx context.Context, call rpc.Stream, session *apply.Session, d rpc.Delivery) streamEnd {
	log := d.Log
	for {
		if d.Move {
			return streamEnd{io.EOF, &d}
		}
		var err error
		if d.Number != 0 {
			err = session.Send(ctx, d.Number, d.Span)
		}
		if err == nil {
			d, err = receive(call)
		}
		if err == nil && d.Log != log {
			err = invalid(fmt.Errorf("the stream is for log %q, not %q", log, d.Log))
		}
		if err != nil {
			return streamEnd{error: err}
		}
	}
}

func receive(call rpc.Stream) (rpc.Delivery, error) {
	message, err := rpc.Receive(call)
	if err != nil {
		return rpc.Delivery{}, err
	}
	d, err := rpc.ParseDelivery(message)
	if err != nil {
		return rpc.Delivery{}, invalid(err)
	}
	return d, nil
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func invalid(err error) error { return status.Error(codes.InvalidArgument, err.Error()) }
func failed(err error) error  { return status.Error(codes.Unavailable, clip(err.Error())) }

// clip makes a store's message fit a protobuf string and a gRPC trailer, whatever data it quotes.
func clip(text string) string { return strings.ToValidUTF8(fmt.Sprintf("%.1000s", text), "\uFFFD") }
