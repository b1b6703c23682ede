package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"

	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// ReadSpans yields consecutive spans of a daemon's log, from a position to an index. With math.MaxUint64 it follows the
// log.
func ReadSpans(ctx context.Context, log pb.LogClient, after span.Position, to uint64, selectors []span.Selector, extended bool) iter.Seq2[span.Span, error] {
	request := &pb.ReadRequest{After: FromPosition(after), Extended: extended}
	if to != math.MaxUint64 {
		request.To = &to
	}
	for _, s := range selectors {
		request.Selectors = append(request.Selectors, FromSelector(s))
	}
	return func(yield func(span.Span, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := log.Read(ctx, request)
		for at := after.Index(); err == nil && at < to; {
			var s span.Span
			s, err = receiveSpan(stream, at)
			if err == nil && !yield(s, nil) {
				return
			}
			at = s.To().Index()
		}
		if err != nil {
			yield(span.Span{}, Plain(err))
		}
	}
}

func receiveSpan(stream Stream, at uint64) (span.Span, error) {
	message, err := Receive(stream)
	if errors.Is(err, io.EOF) {
		return span.Span{}, fmt.Errorf("the log's stream ended early, at index %d", at)
	} else if err != nil {
		return span.Span{}, err
	}
	s, err := ParseRead(message)
	if err == nil && s.From().Index() != at {
		err = fmt.Errorf("the log's stream jumped from index %d to %d", at, s.From().Index())
	}
	return s, err
}
