package listen

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
)

const (
	// MaxRequest bounds a request, and MaxLogin one that comes before the login.
	MaxRequest = limit.Entry
	MaxLogin   = 16 << 10

	loginTimeout = 10 * time.Second
	// A client is disconnected if one piece of a request or of the answers takes longer than stallTimeout.
	pieceBytes   = 1 << 20
	stallTimeout = 20 * time.Second
	// The requests of a client that has so many unsent answers are not read.
	maxAnswers = 64
	// An answer of more than smallAnswer bytes is sent before the next request is read.
	smallAnswer = 1 << 10
	linger      = 200 * time.Millisecond
	// A connection holds no more than its first maxSessions.
	maxSessions = 1024
)

// A Conn is one client's connection. Its methods are for the goroutine that runs Protocol.Serve.
type Conn struct {
	// In has the client's bytes. Read a request's header from it, and the rest with WithBody.
	In *bufio.Reader
	// Writer is the log's for as long as the connection lasts. If another daemon takes over, its appends fail.
	Writer *writer.Writer

	server  *server
	socket  net.Conn
	end     context.CancelCauseFunc
	login   *time.Timer
	leave   func() // nil until the login
	answers chan answer
	// sessions has what releases each session that it holds.
	sessions map[string]func()
}

type answer struct {
	receipt writer.Receipt
	bytes   []byte
	sent    chan struct{} // may be nil
}

func (s *server) serve(ctx context.Context, raw net.Conn) (err error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	c := &Conn{server: s, socket: raw, end: end, answers: make(chan answer, maxAnswers), sessions: map[string]func(){}}
	c.login = time.AfterFunc(loginTimeout, func() { end(fmt.Errorf("it has not logged in within %v", loginTimeout)) })
	defer c.login.Stop()
	if s.TLS != nil {
		c.socket = tls.Server(raw, s.TLS)
	}
	hangUp := sync.OnceFunc(func() { endTLS(c.socket); _ = raw.Close() })
	defer hangUp()
	context.AfterFunc(ctx, hangUp)
	if secured, ok := c.socket.(*tls.Conn); ok {
		if err := secured.HandshakeContext(ctx); err != nil {
			drain(raw)
			return fmt.Errorf("TLS: %w", cmp.Or(context.Cause(ctx), err))
		}
	}
	c.In = bufio.NewReader(c.socket)
	c.Writer, err = s.Writer(ctx)
	if err != nil {
		return err
	}
	var sender sync.WaitGroup
	sender.Go(func() {
		if err := c.sendAnswers(); err != nil {
			end(err)
		}
	})
	err = s.protocol.Serve(ctx, c)
	close(c.answers)
	sender.Wait()
	for _, release := range c.sessions {
		release()
	}
	if c.leave != nil {
		c.leave()
	}
	if !isDeparture(err) {
		endTLS(c.socket)
		drain(raw)
	}
	return cmp.Or(context.Cause(ctx), err)
}

// endTLS tells a client of TLS that the end is meant. Without that, libmosquitto gives up instead of connecting again.
func endTLS(socket net.Conn) {
	if secured, ok := socket.(*tls.Conn); ok {
		stalled := time.AfterFunc(linger, func() { _ = secured.NetConn().Close() })
		defer stalled.Stop()
		_ = secured.CloseWrite() // the connection is closed next either way
	}
}

// drain lets the last answer reach a client that is still sending, since closing with unread bytes resets the connection.
func drain(raw net.Conn) {
	if tcp, ok := raw.(*net.TCPConn); ok && tcp.CloseWrite() == nil && raw.SetReadDeadline(time.Now().Add(linger)) == nil {
		_, _ = io.Copy(io.Discard, raw) // however that ends, the connection is closed next
	}
}

// sendAnswers syncs for each answer in turn, so whatever is appended during one sync shares the next. The answers that
// one sync has made due go out in one write.
func (c *Conn) sendAnswers() error {
	var due []byte
	var synced writer.Receipt
	send := func() (err error) {
		if len(due) > 0 {
			_ = c.socket.SetWriteDeadline(time.Now().Add(stallTimeout)) // if this fails, so does the write
			_, err = c.socket.Write(due)
		}
		due = due[:0]
		if cap(due) > maxAnswers*smallAnswer {
			due = nil
		}
		return err
	}
	for a := range c.answers {
		if !synced.Covers(a.receipt) {
			if err := send(); err != nil {
				return err
			}
			if err := c.Writer.Sync(a.receipt); err != nil {
				return err
			}
			synced = a.receipt
		}
		due = append(due, a.bytes...)
		if len(c.answers) == 0 || len(due) > smallAnswer*maxAnswers/2 {
			if err := send(); err != nil {
				return err
			}
		}
		if a.sent != nil {
			close(a.sent)
		}
	}
	return nil
}

// Answer queues bytes, which are sent in order once the receipt and all earlier ones are durable. The receipt may be zero.
// The bytes may be nil for an append that gets no answer, which must be queued all the same, to be synced.
func (c *Conn) Answer(ctx context.Context, receipt writer.Receipt, bytes []byte) error {
	a := answer{receipt: receipt, bytes: bytes}
	if len(bytes) > smallAnswer {
		a.sent = make(chan struct{})
	}
	select {
	case c.answers <- a:
	case <-ctx.Done():
	}
	if a.sent != nil {
		select {
		case <-a.sent:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// Hold counts a session as connected for as long as the connection lasts.
func (c *Conn) Hold(s writer.Session) {
	if c.sessions[s.Name] == nil && len(c.sessions) < maxSessions {
		c.sessions[s.Name] = c.Writer.HoldSession(s.Name)
	}
}

// NeedsToken reports whether LogIn would refuse an empty token.
func (c *Conn) NeedsToken() bool { return c.server.Guard.HasTokens() }

// IsLoggedIn reports whether LogIn has succeeded.
func (c *Conn) IsLoggedIn() bool { return c.leave != nil }

// LogIn checks that a token has the right to append. A connection must have done so within ten seconds, with an empty
// token if it has none, and before it appends. It is closed as soon as a reload withdraws the right.
func (c *Conn) LogIn(token string) error {
	leave, err := c.server.Guard.Admit(token, secure.Append, c.end)
	if err != nil {
		return rpc.Plain(err)
	}
	if c.leave != nil {
		c.leave()
	}
	c.leave = leave
	c.login.Stop()
	return nil
}

// Holder returns the name of a token. On a daemon without tokens it returns the name in the client's certificate, or "".
func (c *Conn) Holder(token string) string {
	name := c.server.Guard.NameOf(token)
	if secured, ok := c.socket.(*tls.Conn); ok && name == "" {
		if chain := secured.ConnectionState().PeerCertificates; len(chain) > 0 {
			return chain[0].Subject.CommonName
		}
	}
	return name
}

// StopReading makes a read fail that would wait for the client, while answers are still sent. Any goroutine may call it.
func (c *Conn) StopReading() {
	raw := c.socket
	if secured, ok := raw.(*tls.Conn); ok {
		raw = secured.NetConn()
	}
	if tcp, ok := raw.(*net.TCPConn); !ok || tcp.CloseRead() != nil {
		c.end(io.EOF)
	}
}

// Await returns once the next request has begun to arrive, or fails after a time. Its header then has stallTimeout.
func (c *Conn) Await(idle time.Duration) error {
	if c.In.Buffered() == 0 {
		_ = c.socket.SetReadDeadline(time.Now().Add(idle)) // if this fails, so does the read
		if _, err := c.In.Peek(1); isTimeout(err) {
			return fmt.Errorf("it has sent nothing for %v: %w", idle, io.EOF)
		} else if err != nil {
			return err
		}
	}
	return c.socket.SetReadDeadline(time.Now().Add(stallTimeout))
}

func isTimeout(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout()
}

// ErrTooLarge is wrapped by the error for a request that is over its limit. Its body has not been read.
var ErrTooLarge = errors.New("over the limit")

var bodies = sync.Pool{New: func() any { return new([]byte) }}

// WithBody waits for room in the daemon's byte budget, reads so many bytes, and calls use with them. They last only for
// the call.
func (c *Conn) WithBody(ctx context.Context, size int, use func(body []byte) error) error {
	most := MaxRequest
	if !c.IsLoggedIn() {
		most = MaxLogin
	}
	if size < 0 || size > most {
		return fmt.Errorf("a request has %d bytes, %w of %s", size, ErrTooLarge, limit.Size(most))
	}
	release, err := c.server.Gate.Reserve(ctx, int64(size))
	if err != nil {
		return err
	}
	defer release()
	buffer := new([]byte)
	if size > MaxLogin { // a small request must not hold a large buffer, since it is not counted
		buffer = bodies.Get().(*[]byte)
		defer bodies.Put(buffer)
	}
	if cap(*buffer) < size || cap(*buffer) > 4*size {
		*buffer = make([]byte, size, size+size/8)
	}
	body := (*buffer)[:size]
	for read := 0; read < size; read += pieceBytes {
		if size > c.In.Buffered() {
			_ = c.socket.SetReadDeadline(time.Now().Add(stallTimeout)) // if this fails, so does the read
		}
		if _, err := io.ReadFull(c.In, body[read:min(read+pieceBytes, size)]); err != nil {
			return err
		}
	}
	return use(body)
}

// Warn logs why something of a client's was refused, since many clients do not show that.
func (c *Conn) Warn(message string, cause error) {
	c.server.warn(message, c.socket.RemoteAddr(), cause)
}

// Reached returns the address under which the client has reached the daemon, as far as that can be told.
func (c *Conn) Reached() (host string, port int) {
	local := c.socket.LocalAddr().(*net.TCPAddr)
	host = local.IP.String()
	if secured, ok := c.socket.(*tls.Conn); ok {
		host = cmp.Or(secured.ConnectionState().ServerName, host)
	}
	return host, local.Port
}
