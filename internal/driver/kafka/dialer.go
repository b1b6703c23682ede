package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// anySeed is the only seed that franz-go is given, and the dialer connects it to a real one that
// answers. Given them all, franz-go would keep coming back to one that hangs, and wait for it each time.
const anySeed = "seeds.invalid:1"

const (
	dialTimeout  = 5 * time.Second
	probeTimeout = 3 * time.Second
)

// A dialer opens the connections of all a cluster's clients.
type dialer struct {
	seeds []string
	// connect dials one address, with TLS if that is configured.
	connect func(ctx context.Context, addr string) (net.Conn, error)
	// preferred is the index of the seed that answered last.
	preferred atomic.Int64
}

func (d *dialer) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	if addr == anySeed {
		addr = d.chooseSeed(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return d.connect(ctx, addr)
}

// chooseSeed returns the seed that answers first. If none does, it returns each in turn, since
// franz-go is better at telling what is wrong with one, such as that it expects TLS.
func (d *dialer) chooseSeed(ctx context.Context) string {
	if len(d.seeds) == 1 {
		return d.seeds[0]
	}
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	first := int(d.preferred.Load())
	chosen, err := FirstAnswer(ctx, &probes, len(d.seeds), func(i int) (int, error) {
		seed := (first + i) % len(d.seeds)
		return seed, d.probe(ctx, d.seeds[seed])
	})
	if err != nil {
		chosen = (first + 1) % len(d.seeds)
	}
	d.preferred.Store(int64(chosen))
	return d.seeds[chosen]
}

// probe asks for a broker's API versions, which needs no login. It has a connection of its own,
// because a broker takes that request only once before a login.
func (d *dialer) probe(ctx context.Context, addr string) error {
	conn, err := d.connect(ctx, addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	const correlationID = 0x4c6f6750
	request := kmsg.NewRequestFormatter(kmsg.FormatterClientID(ClientID)).AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), correlationID)
	if _, err := conn.Write(request); err != nil {
		return err
	}
	var head [8]byte // the response's size and its correlation id
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return err
	}
	if binary.BigEndian.Uint32(head[4:]) != correlationID {
		return errors.New("its answer is not Kafka's")
	}
	// A connection that is closed with bytes unread is reset, which the broker would log.
	_, err = io.CopyN(io.Discard, conn, int64(binary.BigEndian.Uint32(head[:]))-4)
	return err
}

// UnreachableSeeds returns the URL's addresses at which no broker answers.
func (c *Cluster) UnreachableSeeds(ctx context.Context) (silent []string) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var probes sync.WaitGroup
	failures := make([]error, len(c.dialer.seeds))
	for i, seed := range c.dialer.seeds {
		probes.Go(func() { failures[i] = c.dialer.probe(ctx, seed) })
	}
	probes.Wait()
	for i, seed := range c.dialer.seeds {
		if failures[i] != nil {
			silent = append(silent, seed)
		}
	}
	return silent
}
