package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/net/outbox"
	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

const (
	// The daemon gives a stream its window one request at a time, so a flood needs large ones.
	batchBytes = 1 << 20
	finishWait = time.Second
)

// errMoved ends a producer's stay on a node that has delivered all that it sent.
var errMoved = errors.New("the producer has moved to another node")

// A stay is a producer's time on one log.
type stay struct {
	logID uint64
	ctx   context.Context
	end   context.CancelCauseFunc
}

// run keeps a stream open until the producer is closed or fails.
func (p *Producer) run(ctx context.Context) {
	defer close(p.done)
	err := errMoved
	for errors.Is(err, errMoved) {
		err = p.client.persistOn(ctx, p.need, func(at report, connected func()) error { return p.stream(ctx, at, connected) })
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failure = cmp.Or(err, ErrClosed)
	p.changed.Broadcast()
}

// need never lets a stream go elsewhere than where it began, since only that log knows what it has.
func (p *Producer) need() need {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.stay != nil:
		return nodeWithLog(p.stay.logID)
	case p.opts.Name != "":
		return firstNode
	}
	return anyLightNode
}

// stream opens one stream, and returns why it ended.
func (p *Producer) stream(ctx context.Context, at report, connected func()) (err error) {
	var sender sync.WaitGroup
	left := false
	defer func() {
		sender.Wait()
		if left {
			err = errMoved
		}
	}()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	call, err := pb.NewLogClient(at.conn).Append(ctx)
	if err != nil {
		return err
	}
	if err := p.open(call, at.GetLogId()); err != nil {
		return err
	}
	connected()
	sender.Go(func() {
		left = p.send(ctx, call, at.node)
		if left {
			time.AfterFunc(finishWait, cancel) // nothing more is needed of this node
		}
	})
	for {
		response, err := call.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		err = p.hear(func() error {
			p.moving = p.moving || response.GetMove() != nil
			if ack := response.GetAcknowledgement(); ack != nil {
				return p.outbox.Acknowledge(ack.GetNumber(), ack.GetIndex())
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}

func (p *Producer) open(call pb.Log_AppendClient, logID uint64) error {
	p.mu.Lock()
	open := &pb.Open{Producer: p.outbox.Name, Token: p.outbox.Token, Acknowledged: p.outbox.AcknowledgedHere(), Movable: p.opts.Name == "" && !p.client.pool.single()}
	p.mu.Unlock()
	if err := call.Send(&pb.AppendRequest{Step: &pb.AppendRequest_Open{Open: open}}); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	response, err := call.Recv()
	if err != nil {
		return err
	}
	opened := response.GetOpened()
	if opened.GetToken() == 0 {
		return errors.New("the daemon did not answer the producer's open")
	}
	return p.hear(func() error {
		p.moving = opened.GetMove()
		if p.stay == nil {
			p.stay = &stay{logID: logID}
			p.stay.ctx, p.stay.end = context.WithCancelCause(context.Background())
		}
		return p.outbox.Opened(opened.GetProducer(), opened.GetToken(),
			outbox.Progress{Number: opened.GetNumber(), Index: opened.GetIndex(), Checkpoint: opened.GetCheckpoint()})
	})
}

// hear gives the outbox a response, and tells whoever waits for it.
func (p *Producer) hear(step func() error) error {
	p.mu.Lock()
	before, wasOpen := p.outbox.Acknowledged.Number, p.outbox.IsOpen()
	err := step()
	after := Progress(p.outbox.Acknowledged)
	p.changed.Broadcast()
	if p.moving {
		p.sendable.Ring()
	}
	p.mu.Unlock()
	if wasOpen && after.Number != before && p.opts.Acknowledged != nil {
		p.opts.Acknowledged(after)
	}
	return err
}

// send adds no wait: a batch is whatever was appended while the last one was being sent. It has
// no error to return, since gRPC ends a stream on which a send fails, and the receiver learns why.
func (p *Producer) send(ctx context.Context, call pb.Log_AppendClient, at *node) (left bool) {
	adopted := map[uint64]bool{}
	var batch rpc.Batch
	for err := error(nil); err == nil; {
		clear(batch.Transactions)
		batch.Transactions = batch.Transactions[:0]
		p.mu.Lock()
		if !p.moving {
			batch = p.outbox.Next(batch.Transactions, batchBytes)
		}
		finished, settled := p.closing && p.outbox.Acknowledged.Number == p.outbox.Last(), p.moving && !p.outbox.InFlight()
		p.mu.Unlock()
		switch {
		case settled && p.leave(ctx, at), finished:
			_ = call.Send(&pb.AppendRequest{Step: &pb.AppendRequest_Finish{Finish: &pb.Finish{}}})
			return !finished
		case len(batch.Transactions) > 0:
			err = p.client.introduce(call, batch, adopted)
			if err == nil {
				err = rpc.SendBatch(call, batch)
			}
		default:
			err = p.sendable.Wait(ctx)
		}
	}
	return false
}

// leave waits until the node's targets, and its other players', have all that the producer sent
// there, so that what it sends elsewhere comes after. A halted target keeps it waiting.
func (p *Producer) leave(ctx context.Context, at *node) bool {
	request := &pb.WaitRequest{Index: new(p.Progress().Index), Holds: true}
	for {
		if _, err := pb.NewAdminClient(at.conn).Wait(ctx, request); err == nil {
			break
		}
		if retry.Sleep(ctx, time.Second, nil) != nil {
			return false
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outbox.Leave()
	p.stay.end(errMoved)
	p.stay = nil
	return true
}
