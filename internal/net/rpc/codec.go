package rpc

import (
	"bytes"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// The codec is gRPC's protobuf codec, except that it lets framed messages through as they are.
type codec struct{}

var generated = encoding.GetCodecV2(proto.Name)

// A frame is an encoded message to send, in parts that never change afterwards.
type frame [][]byte

// received is an encoded message. It is a copy, since gRPC reuses its own buffers.
type received []byte

func (codec) Name() string { return proto.Name }

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	parts, ok := v.(frame)
	if !ok {
		return generated.Marshal(v)
	}
	buffers := make(mem.BufferSlice, 0, len(parts))
	for _, part := range parts {
		if len(part) > 0 {
			buffers = append(buffers, mem.SliceBuffer(part))
		}
	}
	return buffers, nil
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	message, ok := v.(*received)
	if !ok {
		return generated.Unmarshal(data, v)
	}
	parts := make([][]byte, len(data))
	for i, buffer := range data {
		parts[i] = buffer.ReadOnlyData()
	}
	*message = bytes.Join(parts, nil) // which, unlike Materialize, does not clear the memory first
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
