package logservice

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/notify"
	"github.com/logplayer/logplayer/internal/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// pieceBytes is how much of a batch goes into the log at a time, unless one transaction is more.
// It keeps groups, and so spans, within a little of the entry limit.
const pieceBytes = 256 << 10

// Append implements the call. One goroutine takes requests while this one syncs and acknowledges,
// so what arrives during a sync shares the next.
func (s *Server) Append(call pb.Log_AppendServer) error {
	w, err := s.writer(call.Context())
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(call.Context())
	defer end(nil)
	var mustMove atomic.Bool
	appended := notify.NewBell()
	stream, err := openCall(w, call, end, func() { mustMove.Store(true); appended.Ring() })
	if err != nil {
		return toStatus(err)
	}
	defer stream.Close()

	var latest atomic.Pointer[Receipt]
	s.receivers.Go(func() { // gRPC lets it out of a receive only once this handler has returned
		end(receive(ctx, call, stream, func(r Receipt) {
			latest.Store(&r)
			appended.Ring()
		}))
	})
	for {
		// What went in before a bad request is still acknowledged.
		ended := appended.Wait(ctx)
		if receipt := latest.Swap(nil); receipt != nil {
			if err := acknowledge(w, call, *receipt); err != nil {
				return toStatus(err)
			}
		}
		if mustMove.Swap(false) {
			if err := call.Send(&pb.AppendResponse{Step: &pb.AppendResponse_Move{Move: new(pb.Move)}}); err != nil {
				return toStatus(err)
			}
		}
		if errors.Is(ended, io.EOF) {
			return nil
		} else if ended != nil {
			return toStatus(ended)
		}
	}
}

func openCall(w *Writer, call pb.Log_AppendServer, end context.CancelCauseFunc, move func()) (*Stream, error) {
	message, err := rpc.Receive(call)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var request pb.AppendRequest
	if proto.Unmarshal(message, &request) != nil || request.GetOpen() == nil {
		return nil, invalid(errors.New("the first request of an append stream must be an open"))
	}
	open := request.GetOpen()
	if open.GetProducer() != "" {
		if err := checkProducer(open.GetProducer()); err != nil {
			return nil, err
		}
	}
	if !open.GetMovable() {
		move = nil
	}
	stream, err := w.open(opening{open.GetProducer(), open.GetToken(), open.GetAcknowledged(), end, move})
	if err != nil {
		return nil, err
	}
	err = call.Send(&pb.AppendResponse{Step: &pb.AppendResponse_Opened{Opened: &pb.Opened{
		Producer: stream.Name, Token: stream.Token, Number: stream.Number, Index: stream.Index, Checkpoint: stream.Checkpoint, Move: stream.mustMove,
	}}})
	if err != nil {
		stream.Close()
	}
	return stream, err
}

func acknowledge(w *Writer, call pb.Log_AppendServer, r Receipt) error {
	if err := w.Sync(r); err != nil {
		return err
	}
	return call.Send(&pb.AppendResponse{Step: &pb.AppendResponse_Acknowledgement{
		Acknowledgement: &pb.Acknowledgement{Number: r.Number, Index: r.Index},
	}})
}

// receive appends batches until the stream ends. A clean end is io.EOF.
func receive(ctx context.Context, call pb.Log_AppendServer, stream *Stream, appended func(Receipt)) error {
	for {
		message, err := rpc.Receive(call)
		if err := cmp.Or(context.Cause(ctx), err); err != nil { // its token may have been withdrawn meanwhile
			return err
		}
		batch, bad := rpc.ParseBatch(message)
		if errors.Is(bad, rpc.ErrNoBatch) {
			if err := step(stream, message); err != nil {
				return err
			}
			continue
		}
		batch, unfit := stream.writer.vetBatch(batch)
		for len(batch.Transactions) > 0 {
			var piece rpc.Batch
			piece, batch = cut(batch)
			receipt, err := stream.AppendWhenRoom(ctx, piece)
			if err != nil {
				return err
			}
			appended(receipt)
		}
		if err := cmp.Or(unfit, bad); err != nil {
			return invalid(err)
		}
	}
}

// step deals with a request that is no batch.
func step(stream *Stream, message []byte) error {
	var request pb.AppendRequest
	switch err := proto.Unmarshal(message, &request); {
	case err == nil && request.GetAdopt() != nil:
		return stream.writer.adopt(request.GetAdopt().GetSchema())
	case err == nil && request.GetFinish() != nil:
		return cmp.Or(stream.Finish(), io.EOF)
	}
	return invalid(errors.New("after the open, a request must be an adopt, a well-formed batch or a finish"))
}

func cut(batch rpc.Batch) (piece, rest rpc.Batch) {
	n, size := 0, 0
	for _, t := range batch.Transactions {
		if size += t.Size() + entryOverhead; size > pieceBytes && n > 0 {
			break
		}
		n++
	}
	return rpc.Batch{First: batch.First, Transactions: batch.Transactions[:n]},
		rpc.Batch{First: batch.First + uint64(n), Transactions: batch.Transactions[n:]}
}
