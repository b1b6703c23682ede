// Package rows serves a log as typed columns in Arrow's IPC format. It is for readers such as Spark's Python
// workers, which would be far too slow at decoding records themselves.
package rows

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/log/adapt"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/record"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// maxResponseBytes keeps a response below the default limit of every gRPC client.
const maxResponseBytes = 2 << 20

// A Catalog is a log that can list every schema that it has had.
type Catalog interface {
	Schemas(context.Context) (span.Schemas, error)
}

// A Service implements the gRPC service Rows.
type Service struct {
	pb.UnimplementedRowsServer
	log txlog.Log
}

// New returns the service for a log.
func New(log txlog.Log) *Service { return &Service{log: log} }

// ReadRows implements the call.
func (s *Service) ReadRows(request *pb.ReadRowsRequest, stream pb.Rows_ReadRowsServer) error {
	ctx := stream.Context()
	after, to := rpc.ToPosition(request.GetAfter()).Under(0), rpc.ToPosition(request.GetTo()).Under(0)
	selector, err := span.NewSelector(request.GetTables(), 0, 0)
	if err != nil {
		return invalid(err)
	}
	wanted, err := parseColumns(request.GetColumns())
	if err != nil {
		return invalid(err)
	}
	if to.Index() < after.Index() {
		return invalid(fmt.Errorf("the range ends at index %d, before its start at %d", to.Index(), after.Index()))
	}
	// If the range's end is on this log's timeline, so is everything before it. Checking first means that no
	// row of another history is sent.
	name, err := s.check(ctx, after, to)
	if err != nil {
		return err
	}
	c := newChunker(wanted, func(chunk []byte) error { return send(stream, chunk) })
	for read, err := range s.log.Read(ctx, after, to.Index(), []span.Selector{selector}) {
		if err != nil {
			return s.explain(ctx, err, after)
		}
		read, stop := adapt.Reader.Span(read)
		if stop != nil {
			return stop.ForReader()
		}
		for e := range read.Entries() {
			if err := c.add(record.Origin{Log: name, Index: e.Index(), Micros: e.Time().UnixMicro()}, e); err != nil {
				return err
			}
		}
		after = read.To().Under(0)
	}
	if after.Timeline() != to.Timeline() { // a remote log was replaced just after the check
		return otherTimeline(to)
	}
	return c.flush()
}

func send(stream pb.Rows_ReadRowsServer, chunk []byte) error {
	for len(chunk) > 0 {
		n := min(len(chunk), maxResponseBytes)
		if err := stream.Send(&pb.ReadRowsResponse{Arrow: chunk[:n], More: n < len(chunk)}); err != nil {
			return err
		}
		chunk = chunk[n:]
	}
	return nil
}

// check returns the log's name, or an error if any of the positions is not on the log.
func (s *Service) check(ctx context.Context, positions ...span.Position) (name string, err error) {
	for _, p := range positions {
		d, err := s.log.Describe(ctx, p.Index())
		name = d.Name
		switch {
		case err != nil:
			return "", withCode(err)
		case !p.IsEmpty() && p.LogID() != d.End.LogID():
			return "", status.Errorf(codes.OutOfRange, "the range is of another log (id %x; this one is %x)", p.LogID(), d.End.LogID())
		case p.Index() < d.Base.Index():
			return "", status.Errorf(codes.OutOfRange, "entry %d is trimmed: the log now starts at %d", p.Index()+1, d.Base.Index()+1)
		case p.Index() > d.End.Index():
			return "", status.Errorf(codes.OutOfRange, "index %d is past the log's end at %d", p.Index(), d.End.Index())
		case d.MayBeBase(p):
		case p.Timeline() != d.At.Timeline():
			return "", otherTimeline(p)
		}
	}
	return name, nil
}

func otherTimeline(p span.Position) error {
	return status.Errorf(codes.OutOfRange, "the range's entry %d is from another timeline than the log's", p.Index())
}

// explain distinguishes a read that trimming has overtaken from one that failed, for any kind of log.
func (s *Service) explain(ctx context.Context, cause error, at span.Position) error {
	if _, err := s.check(ctx, at); status.Code(err) == codes.OutOfRange {
		return err
	}
	return withCode(cause)
}

func invalid(err error) error { return status.Error(codes.InvalidArgument, err.Error()) }

func withCode(err error) error {
	if _, has := status.FromError(err); has {
		return err
	}
	if ended := status.FromContextError(err); ended.Code() != codes.Unknown {
		return ended.Err()
	}
	return status.Error(codes.Internal, err.Error())
}
