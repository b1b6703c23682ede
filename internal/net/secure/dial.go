package secure

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// Credentials are what a client shows to a server, and expects of it.
type Credentials struct {
	TLS   TLS
	Token Secret
}

// DialOptions checks that the files can be used. Each later connection and call reads them again.
func (c Credentials) DialOptions(logger *slog.Logger) (options []grpc.DialOption, err error) {
	if c.TLS.On {
		certificates, err := c.TLS.Load(logger)
		if err != nil {
			return nil, err
		}
		options = append(options, grpc.WithTransportCredentials(rotatingCredentials{credentials.NewTLS(certificates.Client()), certificates}))
	}
	if c.Token != (Secret{}) {
		_, err = c.Token.Read()
		options = append(options, grpc.WithPerRPCCredentials(bearer(c.Token.Read)))
	}
	return options, err
}

// Fixed returns the dial options for a config and a token that the caller has. Either may be empty.
func Fixed(config *tls.Config, token string) (options []grpc.DialOption, err error) {
	if config != nil {
		options = append(options, grpc.WithTransportCredentials(credentials.NewTLS(config)))
	}
	if token != "" {
		err = CheckToken(token)
		options = append(options, grpc.WithPerRPCCredentials(bearer(func() (string, error) { return token, nil })))
	}
	return options, err
}

// rotatingCredentials builds a new tls.Config for each handshake, because a tls.Config has no way to change its
// authorities.
type rotatingCredentials struct {
	credentials.TransportCredentials
	certificates *Certificates
}

func (r rotatingCredentials) Clone() credentials.TransportCredentials { return r }

func (r rotatingCredentials) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return credentials.NewTLS(r.certificates.Client()).ClientHandshake(ctx, authority, conn)
}

type bearer func() (string, error)

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	token, err := b()
	return map[string]string{"authorization": "Bearer " + token}, err
}

// RequireTransportSecurity allows tokens without TLS, which a server offers only on loopback or
// when told that it may be insecure.
func (bearer) RequireTransportSecurity() bool { return false }
