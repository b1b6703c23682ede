package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// pieceBytes is how much of a batch goes into the log at a time, unless one transaction is more.
// It keeps groups, and so spans, within a little of the entry limit.
const pieceBytes = 256 << 10

// Append implements the call. One goroutine takes requests while this one syncs and acknowledges,
// so what arrives during a sync shares the next.
func (s *Server) Append(call pb.Log_AppendServer) error {
	w, err := s.Writer(call.Context())
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(call.Context())
	defer end(nil)
	var mustMove atomic.Bool
	appended := notify.NewBell()
	stream, err := openCall(w, call, end, func() { mustMove.Store(true); appended.Ring() })
	if err != nil {
		return writer.ToStatus(err)
	}
	defer stream.Close()

	var latest atomic.Pointer[writer.Receipt]
	s.receivers.Go(func() { // gRPC lets it out of a receive only once this handler has returned
		end(receive(ctx, call, w, stream, func(r writer.Receipt) {
			latest.Store(&r)
			appended.Ring()
		}))
	})
	for {
		// Transactions that were appended before a bad request are still acknowledged.
		ended := appended.Wait(ctx)
		if receipt := latest.Swap(nil); receipt != nil {
			if err := acknowledge(w, call, *receipt); err != nil {
				return writer.ToStatus(err)
			}
		}
		if mustMove.Swap(false) {
			if err := call.Send(&pb.AppendResponse{Step: &pb.AppendResponse_Move{Move: new(pb.Move)}}); err != nil {
				return writer.ToStatus(err)
			}
		}
		if errors.Is(ended, io.EOF) {
			return nil
		} else if ended != nil {
			return writer.ToStatus(ended)
		}
	}
}

func openCall(w *writer.Writer, call pb.Log_AppendServer, end context.CancelCauseFunc, move func()) (*writer.Stream, error) {
	message, err := rpc.Receive(call)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var request pb.AppendRequest
	if proto.Unmarshal(message, &request) != nil || request.GetOpen() == nil {
		return nil, rpc.Invalid(errors.New("the first request of an append stream must be an open"))
	}
	open := request.GetOpen()
	if open.GetProducer() != "" {
		if err := writer.CheckProducer(open.GetProducer()); err != nil {
			return nil, err
		}
	}
	if !open.GetMovable() {
		move = nil
	}
	stream, err := w.Open(writer.Opening{Name: open.GetProducer(), Token: open.GetToken(), Acknowledged: open.GetAcknowledged(), Ended: end, Move: move})
	if err != nil {
		return nil, err
	}
	err = call.Send(&pb.AppendResponse{Step: &pb.AppendResponse_Opened{Opened: &pb.Opened{
		Producer: stream.Name, Token: stream.Token, Number: stream.Number, Index: stream.Index, Checkpoint: stream.Checkpoint, Move: stream.MustMove,
	}}})
	if err != nil {
		stream.Close()
	}
	return stream, err
}

func acknowledge(w *writer.Writer, call pb.Log_AppendServer, r writer.Receipt) error {
	if err := w.Sync(r); err != nil {
		return err
	}
	return call.Send(&pb.AppendResponse{Step: &pb.AppendResponse_Acknowledgement{
		Acknowledgement: &pb.Acknowledgement{Number: r.Number, Index: r.Index},
	}})
}

// receive appends batches until the stream ends. A clean end is io.EOF.
func receive(ctx context.Context, call pb.Log_AppendServer, w *writer.Writer, stream *writer.Stream, appended func(writer.Receipt)) error {
	for {
		message, err := rpc.Borrow(call)
		if err := cmp.Or(context.Cause(ctx), err); err != nil { // its token may have been withdrawn meanwhile
			return err
		}
		err = handle(ctx, w, stream, message.Bytes(), appended)
		if err != nil {
			return err
		}
		message.Return() // the log has copied what it keeps
	}
}

// handle handles a request that follows the open.
func handle(ctx context.Context, w *writer.Writer, stream *writer.Stream, message []byte, appended func(writer.Receipt)) error {
	batch, malformed := rpc.ParseBatch(message)
	if errors.Is(malformed, rpc.ErrNoBatch) {
		return handleOther(w, stream, message)
	}
	batch, tally, unfit := w.ValidateBatch(batch)
	for len(batch.Transactions) > 0 {
		var piece rpc.Batch
		piece, batch = cut(batch, min(pieceBytes, w.MaxEntry()))
		receipt, err := stream.AppendWhenRoom(ctx, piece)
		if err != nil {
			return err
		}
		tally = w.Count(tally, receipt.Number)
		appended(receipt)
	}
	if err := cmp.Or(unfit, malformed); err != nil {
		return rpc.Invalid(err)
	}
	return nil
}

// handleOther handles a request that is not a batch.
func handleOther(w *writer.Writer, stream *writer.Stream, message []byte) error {
	var request pb.AppendRequest
	switch err := proto.Unmarshal(message, &request); {
	case err == nil && request.GetAdopt() != nil:
		return w.Adopt(request.GetAdopt().GetSchema())
	case err == nil && request.GetFinish() != nil:
		return cmp.Or(stream.Finish(), io.EOF)
	}
	return rpc.Invalid(errors.New("after the open, a request must be an adopt, a well-formed batch or a finish"))
}

func cut(batch rpc.Batch, maxBytes int) (piece, rest rpc.Batch) {
	n, size := 0, 0
	for _, t := range batch.Transactions {
		size += t.Size() + writer.EntryOverhead
		if size > maxBytes && n > 0 {
			break
		}
		n++
	}
	return rpc.Batch{First: batch.First, Transactions: batch.Transactions[:n]},
		rpc.Batch{First: batch.First + uint64(n), Transactions: batch.Transactions[n:]}
}
