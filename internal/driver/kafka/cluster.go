// Package kafka has what the log, the source and the target on Kafka share: URLs, logins, dialing, and retries.
package kafka

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/logplayer/logplayer/internal/net/secure"
)

// ClientID is what brokers know all of LogPlayer's clients by.
const ClientID = "logplayer"

// Access says how to reach a topic. A config gives it as the keys url, tls and sasl, which keys.Folder has parsers for.
type Access struct {
	URL  URL
	TLS  secure.TLS
	SASL secure.SASL
}

// A Cluster makes clients that share a dialer. It holds no connection itself.
type Cluster struct {
	dialer  *dialer
	options []kgo.Opt
}

// NewCluster contacts no broker. It fails if the TLS files or the password cannot be read.
func (a Access) NewCluster(logger *slog.Logger) (*Cluster, error) {
	d := &dialer{seeds: a.URL.Seeds(), connect: func(ctx context.Context, addr string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}}
	if a.TLS.On {
		certificates, err := a.TLS.Load(logger)
		if err != nil {
			return nil, err
		}
		d.connect = func(ctx context.Context, addr string) (net.Conn, error) {
			return (&tls.Dialer{Config: certificates.Client()}).DialContext(ctx, "tcp", addr)
		}
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(anySeed), kgo.Dialer(d.dial), kgo.ClientID(ClientID), kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration {
			return min(time.Duration(tries)*25*time.Millisecond, 250*time.Millisecond)
		}),
	}
	if a.SASL != (secure.SASL{}) {
		if _, err := a.SASL.ReadPassword(); err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism(a.SASL)))
	}
	return &Cluster{dialer: d, options: options}, nil
}

// NewClient returns a client that has yet to connect. Its options take precedence over the cluster's.
func (c *Cluster) NewClient(more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(c.options, more)...)
}

// mechanism returns nil for an unknown mechanism. The result reads the password again for each connection, so that it
// can rotate.
func mechanism(s secure.SASL) sasl.Mechanism {
	salted := func(context.Context) (scram.Auth, error) {
		password, err := s.ReadPassword()
		return scram.Auth{User: s.User, Pass: password}, err
	}
	switch strings.ToLower(s.Mechanism) {
	case "plain":
		return plain.Plain(func(context.Context) (plain.Auth, error) {
			password, err := s.ReadPassword()
			return plain.Auth{User: s.User, Pass: password}, err
		})
	case "scram-sha-256":
		return scram.Sha256(salted)
	case "scram-sha-512":
		return scram.Sha512(salted)
	}
	return nil
}
