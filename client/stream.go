package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/logplayer/logplayer/internal/outbox"
	"github.com/logplayer/logplayer/internal/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

const (
	// The daemon gives a stream its window one request at a time, so a flood needs large ones.
	batchBytes = 1 << 20
	finishWait = time.Second
)

// run keeps a stream open until the producer is closed or fails.
func (p *Producer) run(ctx context.Context) {
	defer close(p.done)
	err := p.client.persist(ctx, func(connected func()) error { return p.stream(ctx, connected) })
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failure = cmp.Or(err, ErrClosed)
	p.changed.Broadcast()
}

// stream opens one stream, and returns why it ended.
func (p *Producer) stream(ctx context.Context, connected func()) error {
	var sender sync.WaitGroup
	defer sender.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	call, err := pb.NewLogClient(p.client.conn).Append(ctx)
	if err != nil {
		return err
	}
	if err := p.open(call); err != nil {
		return err
	}
	connected()
	sender.Go(func() { p.send(ctx, call) })
	for {
		response, err := call.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if ack := response.GetAcknowledgement(); ack != nil {
			if err := p.hear(func() error { return p.outbox.Acknowledge(ack.GetNumber(), ack.GetIndex()) }); err != nil {
				return err
			}
		}
	}
}

func (p *Producer) open(call pb.Log_AppendClient) error {
	p.mu.Lock()
	open := &pb.Open{Producer: p.outbox.Name, Token: p.outbox.Token, Acknowledged: p.outbox.Acknowledged.Number}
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
	p.mu.Unlock()
	if wasOpen && after.Number != before && p.opts.Acknowledged != nil {
		p.opts.Acknowledged(after)
	}
	return err
}

// send adds no wait: a batch is whatever was appended while the last one was being sent. It has
// no error to return, since gRPC ends a stream on which a send fails, and the receiver learns why.
func (p *Producer) send(ctx context.Context, call pb.Log_AppendClient) {
	for {
		p.mu.Lock()
		batch := p.outbox.Next(batchBytes)
		finished := p.closing && p.outbox.Acknowledged.Number == p.outbox.Last()
		p.mu.Unlock()
		var err error
		switch {
		case finished:
			_ = call.Send(&pb.AppendRequest{Step: &pb.AppendRequest_Finish{Finish: &pb.Finish{}}})
			return
		case len(batch.Transactions) > 0:
			err = rpc.SendBatch(call, batch)
		default:
			err = p.sendable.Wait(ctx)
		}
		if err != nil {
			return
		}
	}
}
