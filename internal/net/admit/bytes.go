package admit

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/net/rpc"
)

const (
	// SmallRequest is the size up to which a request does not count against the byte budget, so that it never waits behind
	// a flood of large ones.
	SmallRequest = 16 << 10
	// PieceBytes is how much of a request has to arrive within each StallTimeout.
	PieceBytes = 1 << 20
	// StallTimeout is when a sender that holds part of the budget is disconnected.
	StallTimeout = 20 * time.Second
)

func (g *Gate) acquireBytes(ctx context.Context, size int64) error {
	if g.byteBudget.TryAcquire(size) {
		return nil
	}
	g.Bytes.reached.Add(1)
	return g.byteBudget.Acquire(ctx, size)
}

// Reserve waits until a request of another protocol than gRPC fits in the byte budget. It may have up to rpc.MaxRequest.
func (g *Gate) Reserve(ctx context.Context, size int64) (release func(), err error) {
	if size <= SmallRequest {
		return func() {}, nil
	}
	if err := g.acquireBytes(ctx, size); err != nil {
		return nil, err
	}
	g.Bytes.used.Add(size)
	return func() { g.Bytes.used.Add(-size); g.byteBudget.Release(size) }, nil
}

// A transport is the stream beneath gRPC's RecvMsg. RecvMsg buffers a whole request of any size, whereas these methods
// give the size first, and the sender gets no window for the rest until it is read. They are not part of gRPC's public
// API, so the daemon calls CheckTransport when it starts.
type transport interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
}

// A meteredStream charges each request to the byte budget until its handler asks for the next one.
type meteredStream struct {
	grpc.ServerStream
	gate      *Gate
	transport transport
	header    [5]byte // whether the request is compressed, and its size

	mu     sync.Mutex // a receive may outlast its handler
	held   int64
	closed bool
}

func (g *Gate) meter(stream grpc.ServerStream) *meteredStream {
	return &meteredStream{ServerStream: stream, gate: g, transport: grpc.ServerTransportStreamFromContext(stream.Context()).(transport)}
}

// A Packed is a request as it was sent, for a handler that unpacks it itself. Only the gate's streams can receive one.
type Packed struct {
	Bytes        []byte
	IsCompressed bool
}

func (m *meteredStream) RecvMsg(v any) error {
	packed, takesPacked := v.(*Packed)
	m.hold(0)
	if err := m.transport.ReadMessageHeader(m.header[:]); err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(m.header[1:]))
	switch {
	case m.header[0] != 0 && !takesPacked:
		return status.Error(codes.Unimplemented, "the daemon takes no compressed requests")
	case size > rpc.MaxRequest:
		return status.Errorf(codes.ResourceExhausted, "the request has %d bytes, over the limit of %s", size, limit.Size(rpc.MaxRequest))
	case size > SmallRequest:
		if err := m.gate.acquireBytes(m.Context(), size); err != nil {
			return status.FromContextError(err).Err()
		}
		m.hold(size)
	}
	data, err := m.read(size)
	defer data.Free()
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	if takesPacked {
		*packed = Packed{data.Materialize(), m.header[0] != 0}
		return nil
	}
	return rpc.Unmarshal(data, v)
}

func (m *meteredStream) read(size int64) (data mem.BufferSlice, err error) {
	if size <= SmallRequest {
		return m.transport.Read(int(size))
	}
	for ; size > 0 && err == nil; size -= PieceBytes {
		timer := time.AfterFunc(StallTimeout, func() { _ = connOf(m.Context()).Close() })
		var piece mem.BufferSlice
		piece, err = m.transport.Read(int(min(size, PieceBytes)))
		timer.Stop()
		data = append(data, piece...)
	}
	return data, err
}

// hold releases the bytes that the stream held, and takes ownership of size bytes that the caller has acquired.
func (m *meteredStream) hold(size int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	free := m.held
	if m.closed {
		free, size = free+size, 0
	}
	m.gate.Bytes.used.Add(size - m.held)
	m.held = size
	if free > 0 {
		m.gate.byteBudget.Release(free)
	}
}

func (m *meteredStream) close() {
	m.mu.Lock()
	m.closed = true
	m.mu.Unlock()
	m.hold(0)
}
