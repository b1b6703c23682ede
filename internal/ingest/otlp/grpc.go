package otlp

import (
	"errors"
	"io"

	"google.golang.org/grpc"
	_ "google.golang.org/grpc/encoding/gzip" // or gRPC would refuse a compressed call before its handler runs
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/logplayer/logplayer/internal/net/admit"
	"github.com/logplayer/logplayer/internal/net/rpc"
)

// Methods returns the full names of the gRPC methods.
func Methods() (names []string) {
	for _, s := range signals {
		names = append(names, "/"+s.service+"/Export")
	}
	return names
}

// Register adds the services to a server that the receiver's gate guards. Their one method is unary, but is served as a
// stream, which looks the same on the wire. gRPC would read a unary request before any check of its token or size.
func (r *Receiver) Register(server grpc.ServiceRegistrar) {
	for _, s := range signals {
		server.RegisterService(&grpc.ServiceDesc{ServiceName: s.service, Streams: []grpc.StreamDesc{{
			StreamName: "Export", ClientStreams: true, Handler: func(_ any, call grpc.ServerStream) error { return r.serveCall(s, call) },
		}}}, nil)
	}
}

func (r *Receiver) serveCall(s *signal, call grpc.ServerStream) error {
	var sent admit.Packed
	if err := call.RecvMsg(&sent); errors.Is(err, io.EOF) {
		return rpc.Invalid(errors.New("the call has no request"))
	} else if err != nil {
		return err
	}
	q := &request{signal: s, body: sent.Bytes}
	if sent.IsCompressed {
		q.compression = "gzip" // the only one that gRPC has been given
	}
	warning, err := r.export(call.Context(), q)
	if err != nil {
		return err
	}
	response := new(emptypb.Empty)
	response.ProtoReflect().SetUnknown(encodeResponse(warning))
	return call.SendMsg(response)
}

// encodeResponse returns the response of any of the services. A warning is a partial success that rejects nothing.
func encodeResponse(warning string) []byte {
	if warning == "" {
		return nil
	}
	const partialSuccess, errorMessage = 1, 2
	partial := protowire.AppendString(protowire.AppendTag(nil, errorMessage, protowire.BytesType), warning)
	return protowire.AppendBytes(protowire.AppendTag(nil, partialSuccess, protowire.BytesType), partial)
}
