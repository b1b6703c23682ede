package rpc

import (
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	"github.com/logplayer/logplayer/internal/base/wire"
)

// The codec is gRPC's protobuf codec, except that it lets framed messages through as they are.
type codec struct{}

var generated = encoding.GetCodecV2(proto.Name)

// A frame is an encoded message to send, in parts that never change afterwards.
type frame [][]byte

// received is an encoded message. It is a copy, since gRPC reuses its own buffers.
type received []byte

// A Borrowed is an encoded message whose bytes are used again once it has been returned.
type Borrowed struct{ buffer *[]byte }

// Bytes returns the message. Nothing may keep a part of it.
func (b Borrowed) Bytes() []byte { return *b.buffer }

// Return ends the use of the message.
func (b Borrowed) Return() { buffers.Put(b.buffer) }

func (codec) Name() string { return proto.Name }

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	switch message := v.(type) {
	case Borrowed: // gRPC returns it once it has been sent
		return mem.BufferSlice{mem.NewBuffer(message.buffer, buffers)}, nil
	case frame:
		parts := make(mem.BufferSlice, 0, len(message))
		for _, part := range message {
			if len(part) > 0 {
				parts = append(parts, mem.SliceBuffer(part))
			}
		}
		return parts, nil
	}
	return generated.Marshal(v)
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	switch message := v.(type) {
	case *Borrowed:
		message.buffer = buffers.Get(data.Len())
		data.CopyTo(*message.buffer)
	case *received:
		*message = wire.Buffer(data.Len())
		for _, buffer := range data {
			*message = append(*message, buffer.ReadOnlyData()...)
		}
	default:
		return generated.Unmarshal(data, v)
	}
	return nil
}

// Unmarshal decodes a message as RecvMsg would.
func Unmarshal(data mem.BufferSlice, v any) error { return codec{}.Unmarshal(data, v) }

// A Stream is either end of a gRPC stream.
type Stream interface {
	SendMsg(any) error
	RecvMsg(any) error
}

// Receive returns the next message still encoded.
func Receive(stream Stream) ([]byte, error) {
	var message received
	err := stream.RecvMsg(&message)
	return message, err
}

// Borrow is Receive for a message of which nothing will be kept.
func Borrow(stream Stream) (message Borrowed, err error) {
	err = stream.RecvMsg(&message)
	return message, err
}

// Each calls f for every response of a call, until its end or the first error.
func Each[T any](call grpc.ServerStreamingClient[T], f func(*T) error) error {
	for {
		response, err := call.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return Plain(err)
		}
		if err := f(response); err != nil {
			return err
		}
	}
}
