// Package server is the gRPC service Log: appends, reads, holds and registered tables.
package server

import (
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/log/adapt"
	"github.com/logplayer/logplayer/internal/log/backend"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/record"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A Server offers a log over gRPC. A daemon that plays a remote log passes reads on to it, so
// that commands work against either daemon.
type Server struct {
	pb.UnimplementedLogServer
	// CheckTable and CheckDrop may refuse to register or drop a table, for a reason that the log cannot know. Set them
	// before the first call, or leave them nil.
	CheckTable func(ctx context.Context, w *writer.Writer, t record.Table) error
	CheckDrop  func(table string) error

	log       backend.Backend
	remoteURL string // empty unless another daemon keeps the log
	receivers sync.WaitGroup
}

// New offers a log.
func New(log backend.Backend) *Server {
	s := &Server{log: log}
	if relay, ok := log.(backend.Relay); ok {
		s.remoteURL = "grpc://" + relay.Addr()
	}
	return s
}

// Writer returns the log's writer, or why that is not here.
func (s *Server) Writer(ctx context.Context) (*writer.Writer, error) { return s.log.AwaitWriter(ctx) }

// Wait waits for the goroutines of calls that have ended.
func (s *Server) Wait() { s.receivers.Wait() }

const relayedKey = "logplayer-relayed"

// relayContext returns the context for passing a call on. A call is passed on only once, or a daemon that
// is given its own address as log.url would call itself without end.
func (s *Server) relayContext(ctx context.Context) (context.Context, error) {
	switch {
	case s.remoteURL == "":
		return ctx, nil
	case metadata.ValueFromIncomingContext(ctx, relayedKey) != nil:
		return nil, rpc.Conflict(problem.Errorf("that daemon keeps no log either").Fix("Point log.url at the one that does"))
	}
	return metadata.AppendToOutgoingContext(ctx, relayedKey, "1"), nil
}

// Read implements the call.
func (s *Server) Read(request *pb.ReadRequest, stream pb.Log_ReadServer) error {
	ctx, err := s.relayContext(stream.Context())
	if err != nil {
		return err
	}
	selectors := make([]span.Selector, len(request.GetSelectors()))
	for i, selector := range request.GetSelectors() {
		selectors[i], err = rpc.ToSelector(selector)
		if err != nil {
			return rpc.Invalid(err)
		}
	}
	to := uint64(txlog.Follow)
	if request.To != nil {
		to = request.GetTo()
	}
	for read, err := range s.log.Read(ctx, rpc.ToPosition(request.GetAfter()), to, selectors) {
		var stop *adapt.Obstacle
		if !request.GetExtended() {
			read, stop = adapt.Reader.Span(read)
		}
		if err == nil && read.From() != read.To() {
			err = rpc.SendRead(stream, read)
		}
		if err == nil && stop != nil {
			err = stop.ForReader()
		}
		if err != nil {
			return writer.ToStatus(err)
		}
	}
	return nil
}

// Describe implements the call.
func (s *Server) Describe(ctx context.Context, request *pb.DescribeRequest) (*pb.DescribeResponse, error) {
	ctx, err := s.relayContext(ctx)
	if err != nil {
		return nil, err
	}
	d, err := s.log.Describe(ctx, request.GetIndex())
	if err != nil && s.remoteURL == "" {
		return nil, writer.ToStatus(err)
	} else if err != nil {
		return nil, rpc.Coded(status.Code(err), fmt.Errorf("it plays the log at %s, which fails: %w", s.remoteURL, err))
	}
	response := &pb.DescribeResponse{Name: d.Name, Base: rpc.FromPosition(d.Base), End: rpc.FromPosition(d.End), WantedIndex: d.Wanted, LooseBase: d.LooseBase}
	if !d.At.IsEmpty() {
		response.At = rpc.FromPosition(d.At)
	}
	return response, nil
}

// GetProducer implements the call.
func (s *Server) GetProducer(ctx context.Context, request *pb.GetProducerRequest) (*pb.GetProducerResponse, error) {
	w, err := s.Writer(ctx)
	if err != nil {
		return nil, err
	}
	p, err := w.Producer(request.GetProducer())
	return &pb.GetProducerResponse{Number: p.Number, Index: p.Index, Checkpoint: p.Checkpoint}, writer.ToStatus(err)
}

// loadWait is short, since a producer that is looking for a writer asks again.
const loadWait = 200 * time.Millisecond

// GetLoad implements the call.
func (s *Server) GetLoad(ctx context.Context, _ *pb.GetLoadRequest) (*pb.GetLoadResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, loadWait)
	defer cancel()
	w, err := s.Writer(ctx)
	if err != nil {
		return nil, err
	}
	return w.Load(), nil
}

// SetHolds implements the call.
func (s *Server) SetHolds(ctx context.Context, request *pb.SetHoldsRequest) (*pb.SetHoldsResponse, error) {
	ctx, err := s.relayContext(ctx)
	if err != nil {
		return nil, err
	}
	var holds []txlog.Hold
	for _, h := range request.GetHolds() {
		holds = append(holds, txlog.Hold{Name: h.GetName(), At: rpc.ToPosition(h.GetPosition()), Release: h.GetRelease()})
	}
	return &pb.SetHoldsResponse{}, writer.ToStatus(s.log.SetHolds(ctx, holds))
}
