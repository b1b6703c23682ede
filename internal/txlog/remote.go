package txlog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// Remote returns the log that a daemon serves on the connection.
func Remote(conn grpc.ClientConnInterface) Log { return remote{pb.NewLogClient(conn)} }

type remote struct{ client pb.LogClient }

func (r remote) Describe(ctx context.Context, index uint64) (Description, error) {
	d, err := r.client.Describe(ctx, &pb.DescribeRequest{Index: index})
	return Description{
		Name:   d.GetName(),
		Base:   rpc.ToPosition(d.GetBase()),
		End:    rpc.ToPosition(d.GetEnd()),
		At:     rpc.ToPosition(d.GetAt()),
		Wanted: d.GetWantedIndex(),

		LooseBase: d.GetLooseBase(),
	}, rpc.Plain(err)
}

func (r remote) Read(ctx context.Context, after span.Position, to uint64, selectors []span.Selector) iter.Seq2[span.Span, error] {
	request := &pb.ReadRequest{After: rpc.FromPosition(after)}
	if to != Follow {
		request.To = &to
	}
	for _, s := range selectors {
		request.Selectors = append(request.Selectors, rpc.FromSelector(s))
	}
	return func(yield func(span.Span, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := r.client.Read(ctx, request)
		for at := after.Index(); err == nil && at < to; {
			var s span.Span
			if s, err = receive(stream, at); err == nil && !yield(s, nil) {
				return
			}
			at = s.To().Index()
		}
		if err != nil {
			yield(span.Span{}, rpc.Plain(err))
		}
	}
}

func receive(stream rpc.Stream, at uint64) (span.Span, error) {
	message, err := rpc.Receive(stream)
	if errors.Is(err, io.EOF) {
		return span.Span{}, fmt.Errorf("the log's stream ended early, at index %d", at)
	} else if err != nil {
		return span.Span{}, err
	}
	s, err := rpc.ParseRead(message)
	if err == nil && s.From().Index() != at {
		err = fmt.Errorf("the log's stream jumped from index %d to %d", at, s.From().Index())
	}
	return s, err
}

func (r remote) SetHolds(ctx context.Context, holds []Hold) error {
	var request pb.SetHoldsRequest
	for _, h := range holds {
		request.Holds = append(request.Holds, &pb.Hold{Name: h.Name, Position: rpc.FromPosition(h.At), Release: h.Release, OfTarget: !h.OfReader})
	}
	_, err := r.client.SetHolds(ctx, &request)
	return rpc.Plain(err)
}
