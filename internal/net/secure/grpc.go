package secure

import (
	"context"
	"crypto/tls"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// Needs gives, by full method name, the rights of which a caller must have one. A method that is
// not listed needs Admin, except that gRPC's health service is open and its reflection takes any right.
type Needs map[string]Rights

func (n Needs) of(method string) Rights {
	switch rights, listed := n[method]; {
	case listed:
		return rights
	case strings.HasPrefix(method, "/grpc.health."):
		return 0
	case strings.HasPrefix(method, "/grpc.reflection."):
		return All
	}
	return Admin
}

// ServerOptions put the guard before a gRPC server, and TLS too unless its config is nil.
func (g *Guard) ServerOptions(config *tls.Config, needs Needs) []grpc.ServerOption {
	options := []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo,
			next grpc.UnaryHandler) (response any, err error) {
			err = g.serve(ctx, needs.of(info.FullMethod), func(ctx context.Context) error {
				response, err = next(ctx, request)
				return err
			})
			return response, err
		}),
		grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			return g.serve(stream.Context(), needs.of(info.FullMethod), func(ctx context.Context) error {
				return next(service, guardedStream{stream, ctx})
			})
		}),
	}
	if config != nil {
		options = append(options, grpc.Creds(lingeringCredentials{credentials.NewTLS(config)}))
	}
	return options
}

type guardedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s guardedStream) Context() context.Context { return s.ctx }

// SendMsg ends even a handler that does not look at its context.
func (s guardedStream) SendMsg(m any) error {
	if s.ctx.Err() != nil {
		return status.FromContextError(s.ctx.Err()).Err()
	}
	return s.ServerStream.SendMsg(m)
}

func (g *Guard) serve(call context.Context, needs Rights, handle func(context.Context) error) error {
	ctx, end := context.WithCancelCause(call)
	defer end(nil)
	w := &activeCall{needs: needs, end: end}
	if headers := metadata.ValueFromIncomingContext(ctx, "authorization"); len(headers) > 0 {
		w.token = bearerToken(headers[0])
	}
	caller, err := g.watch(w)
	if err != nil {
		return err
	}
	defer g.unwatch(w)
	err = handle(context.WithValue(ctx, callerKey{}, caller))
	if err != nil && ctx.Err() != nil && call.Err() == nil {
		return context.Cause(ctx)
	}
	return err
}

func (g *Guard) watch(w *activeCall) (Caller, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	caller, err := g.check(w.token, w.needs)
	if err == nil {
		if g.streams == nil {
			g.streams = map[*activeCall]bool{}
		}
		g.streams[w] = true
	}
	return caller, err
}

func (g *Guard) unwatch(w *activeCall) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.streams, w)
}

type callerKey struct{}

// CallerOf returns who made a gRPC call. A caller with no token is named by its certificate or address.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	if p, ok := peer.FromContext(ctx); ok && caller.Name == "" {
		caller.Name = p.Addr.String()
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok && len(info.State.VerifiedChains) > 0 {
			caller.Name = strings.ToValidUTF8(info.State.VerifiedChains[0][0].Subject.String(), "\uFFFD") + " at " + caller.Name
		}
	}
	return caller
}
