package mqtt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/ingest/listen"
)

const (
	// maxOtherPacket bounds each packet but a PUBLISH.
	maxOtherPacket = 64 << 10
	// forever is how long a client without a keep alive may be silent. TCP's own probes find out if it has gone.
	forever = 10 * 365 * 24 * time.Hour
	// takeoverGrace is how long a connection that is taken over may go on with the packets that have arrived. A client that
	// has left and come back at once may still have messages and its DISCONNECT among them.
	takeoverGrace = time.Second
)

// A client is one connection.
type client struct {
	*broker
	dialect
	conn      *listen.Conn
	converter *converter
	keepAlive time.Duration
	aliases   aliases
	batch     batch
	// refused has the reason strings of the latest refused messages of QoS 2, by packet id.
	refused map[uint16]string
	// lastReceived is the id of the latest message of QoS 2 that was taken, and overflowed is when one first found no room.
	lastReceived uint16
	overflowed   time.Time

	who       identity
	isWelcome bool
	// isAnonymous means that the client does not know its id, so no later connection could use its session.
	isAnonymous      bool
	session          session
	connected, saved time.Time

	hasWill, withdrawsWill bool
	willDelay              uint32
}

func (b *broker) Serve(ctx context.Context, conn *listen.Conn) error {
	c := &client{broker: b, conn: conn, converter: newConverter(b.routes, conn.Writer)}
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var isTakenOver atomic.Bool
	err := c.read(reading, func() {
		if !isTakenOver.Swap(true) {
			conn.StopReading()
			time.AfterFunc(takeoverGrace, func() { stop(errTakenOver) })
		}
	})
	if errors.Is(err, errLeft) {
		err = nil
	} else if isTakenOver.Load() {
		err = errTakenOver
	}
	receipt, closeErr := c.closeSession(ctx)
	last := c.farewell(err)
	if !c.isWelcome {
		last = c.turnAway(err)
	}
	if errors.Is(err, io.EOF) && !isRefusal(err) || !c.takes(last) {
		last = nil
	}
	_ = conn.Answer(ctx, receipt, last) // the connection ends either way
	if err = cmp.Or(err, closeErr); err != nil && c.who != "" {
		return fmt.Errorf("%s%s: %w", sessionPrefix, c.who, err)
	}
	return err
}

// read handles packets until there is an error.
func (c *client) read(ctx context.Context, interrupt func()) error {
	for ctx.Err() == nil {
		head, size, err := c.nextHeader()
		if err == nil {
			err = c.conn.WithBody(ctx, size, func(body []byte) error {
				if !c.isWelcome {
					return c.connect(ctx, body, interrupt)
				}
				err := c.handle(head, body)
				if err == nil && !c.batch.isFull() && c.hasWholePacket() {
					return nil
				}
				return cmp.Or(c.flush(ctx), err)
			})
		}
		if err != nil {
			return cmp.Or(c.flush(ctx), err) // what came before a bad packet still counts
		}
	}
	return context.Cause(ctx)
}

// nextHeader reads a packet's first byte, and the size of its body.
func (c *client) nextHeader() (head byte, size int, err error) {
	idle, start := cmp.Or(c.keepAlive*3/2, forever), time.Now()
	if err := c.conn.Await(idle); err != nil && time.Since(start) >= idle {
		return 0, 0, refusal{keepAliveTimeout, err}
	} else if err != nil {
		return 0, 0, err
	}
	var header []byte
	for n := 2; n == 2 || header[n-2] >= 0x80 && n <= 1+maxVarintBytes; n++ {
		header, err = c.conn.In.Peek(n)
		if err != nil {
			return 0, 0, err
		}
	}
	r := reader{rest: header}
	head, size = r.uint8(), r.varint()
	switch {
	case !c.isWelcome && head == 22 && size == 3:
		return 0, 0, errors.New("it speaks TLS, and the daemon has no `tls`")
	case !c.isWelcome && head != headConnect:
		return 0, 0, errors.New("it does not speak MQTT, or has not begun with a CONNECT")
	case !isPublish(head) && size > maxOtherPacket:
		r.fail(packetTooLarge, "it has %d bytes, over the limit of %s", size, limit.Size(maxOtherPacket))
	}
	if r.err != nil {
		return 0, 0, inPacket(head, r.err)
	}
	_, err = c.conn.In.Discard(len(header))
	return head, size, err
}

// hasWholePacket reports whether the next one can be read without waiting.
func (c *client) hasWholePacket() bool {
	buffered, _ := c.conn.In.Peek(c.conn.In.Buffered()) // which cannot fail
	if len(buffered) < 2 {
		return false
	}
	r := reader{rest: buffered[1:]}
	size := r.varint()
	return r.err == nil && size <= len(r.rest)
}

func (c *client) handle(head byte, body []byte) error {
	packet, err := parse(c.version, head, body)
	if err != nil {
		return err
	}
	switch p := packet.(type) {
	case *publish:
		if err := c.publish(p); err != nil {
			return err
		}
	case release:
		c.release(p.id)
	case ping:
		c.batch.answers = append(c.batch.answers, headPingResp, 0)
	case subscribe:
		if !p.isUndo {
			c.conn.Warn("a subscription is refused", errNoSubscriptions)
		}
		answer := c.answerSubscribe(p)
		if !c.takes(answer) {
			return refuse(packetTooLarge, "the answer to its %d topic filters would be over its Maximum Packet Size", p.filters)
		}
		c.batch.answers = append(c.batch.answers, answer...)
	case disconnect:
		return c.disconnect(p)
	}
	return c.checkOverflow()
}
