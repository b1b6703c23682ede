// Package kafka speaks Kafka's protocol to producers, as a cluster of one broker whose topics are tables.
// docs/kafka-producers.md describes its guarantees.
package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/ingest/listen"
	"github.com/logplayer/logplayer/internal/ingest/registry"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/record"
)

// Config is the `kafka` section.
type Config struct {
	// Advertise is where clients are told to connect, or "" for where they have connected.
	Listen, Advertise string
	// Partitions is how many each topic seems to have. 0 stands for 1.
	Partitions int
	Registry   registry.URL
}

const maxPartitions = 256

// Parser reads the section, or an address alone.
func (c *Config) Parser() keys.Parser {
	return keys.Short("listen", keys.Map{
		"listen": keys.Address(&c.Listen), "advertise": keys.Text(c.setAdvertise),
		"partitions": keys.CountUpTo(&c.Partitions, maxPartitions), "registry": c.Registry.Parser(),
	})
}

func (c *Config) setAdvertise(addr string) error {
	if err := rpc.CheckAddr(addr); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(addr) // which has just been checked
	if host == "" || net.ParseIP(host).IsUnspecified() || strings.Trim(port, "0") == "" {
		return problem.Errorf("no client can connect to %q", addr).Fix("Give the host and port under which clients reach the daemon")
	}
	c.Advertise = addr
	return nil
}

// NewProtocol returns what the listener speaks.
func (c Config) NewProtocol() listen.Protocol {
	c.Partitions = max(c.Partitions, 1)
	return &broker{Config: c, registry: registry.New(c.Registry), expanding: semaphore.NewWeighted(maxExpanding)}
}

type broker struct {
	Config
	registry *registry.Client // may be nil
	// expanding counts the batches that take much more memory than they were sent in.
	expanding *semaphore.Weighted
}

const (
	// idleTimeout is a broker's own default, and clients close an idle connection a little sooner.
	idleTimeout = 10 * time.Minute
	// maxOtherRequest bounds each request but a produce, since a decoded one can be a hundred times as large.
	maxOtherRequest = 64 << 10
	maxExpanding    = 4
)

// A client is one connection.
type client struct {
	*broker
	conn      *listen.Conn
	converter *Converter
}

func (b *broker) Serve(ctx context.Context, conn *listen.Conn) error {
	c := &client{broker: b, conn: conn, converter: NewConverter(record.KafkaColumns, b.registry)}
	if !conn.NeedsToken() {
		if err := conn.LogIn(""); err != nil {
			return err
		}
	}
	for {
		size, err := c.nextSize()
		if err == nil {
			err = conn.WithBody(ctx, size, func(request []byte) error { return c.handle(ctx, request) })
		}
		if err != nil {
			return err
		}
	}
}

// nextSize reads the size of the next request.
func (c *client) nextSize() (int, error) {
	if err := c.conn.Await(idleTimeout); err != nil {
		return 0, err
	}
	start, err := c.conn.In.Peek(6)
	if err != nil {
		return 0, err
	}
	size, key := int(binary.BigEndian.Uint32(start)), kmsg.Key(binary.BigEndian.Uint16(start[4:]))
	switch {
	case start[0] == 22 && start[1] == 3:
		return 0, errors.New("it speaks TLS, and the daemon has no `tls`")
	case key != kmsg.Produce && size > maxOtherRequest:
		return 0, fmt.Errorf("it does not speak Kafka's protocol, or a request other than a produce is over the limit of %s", limit.Size(maxOtherRequest))
	}
	_, err = c.conn.In.Discard(4)
	return size, err
}

var errMalformed = fmt.Errorf("a request is malformed: %w", io.ErrUnexpectedEOF)

// handle answers one request. After an error the connection is closed, and the client sends again what had no answer.
func (c *client) handle(ctx context.Context, bytes []byte) error {
	r := kbin.Reader{Src: bytes}
	key, version, correlation := kmsg.Key(r.Int16()), r.Int16(), r.Int32()
	r.UnsafeNullableString() // the client's id
	offered, isOffered := versions[key]
	switch {
	case !r.Ok():
		return errMalformed
	case key == kmsg.ApiVersions && version > offered.max:
		return c.answer(ctx, correlation, writer.Receipt{}, tooNewVersions())
	case !isOffered || version < offered.min || version > offered.max:
		return fmt.Errorf("it has sent version %d of the request %s, and %w", version, key.Name(), errOnlyProducers)
	}
	request := key.Request()
	request.SetVersion(version)
	if request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if !r.Ok() {
		return errMalformed
	}
	if produce, ok := request.(*kmsg.ProduceRequest); ok {
		return c.produce(ctx, correlation, produce, r)
	}
	if request.ReadFrom(r.Src) != nil {
		return errMalformed
	}
	response, refusal := c.respond(request)
	return errors.Join(c.answer(ctx, correlation, writer.Receipt{}, response), refusal)
}

func (c *client) answer(ctx context.Context, correlation int32, receipt writer.Receipt, response kmsg.Response) error {
	b := kbin.AppendInt32(make([]byte, 4, 128), correlation)
	// A client does not know yet which header this answer would have, so it always has the old one.
	if response.IsFlexible() && kmsg.Key(response.Key()) != kmsg.ApiVersions {
		b = append(b, 0)
	}
	b = response.AppendTo(b)
	binary.BigEndian.PutUint32(b, uint32(len(b)-4))
	return c.conn.Answer(ctx, receipt, b)
}
