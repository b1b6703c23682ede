package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/net/secure"
)

const (
	// The player's own retries are quick, as suits a store next door. A receiver may be somebody else's server.
	minPause, maxPause = 100 * time.Millisecond, 10 * time.Second
	// maxAnswer bounds an answer's headers, and what is read of its body to keep the connection.
	maxAnswer = 64 << 10
)

// A client sends requests to one receiver, one at a time, and pauses after a failure.
type client struct {
	target       *target
	certificates *secure.Certificates

	mu        sync.Mutex
	transport *http.Transport // nil before the first request, and after a failed one

	pauses    *backoff.ExponentialBackOff
	notBefore time.Time
	failure   error  // the reason for notBefore
	rejected  []byte // the body, if failure is about its content
}

// newClient checks that the secrets and the TLS files can be used.
func newClient(t *target, logger *slog.Logger) (*client, error) {
	if _, err := t.requestHeaders(nil, time.Now()); err != nil {
		return nil, err
	}
	certificates, err := t.tls.Load(logger)
	pauses := backoff.NewExponentialBackOff(backoff.WithInitialInterval(minPause), backoff.WithMaxInterval(maxPause), backoff.WithMaxElapsedTime(0))
	return &client{target: t, certificates: certificates, pauses: pauses}, err
}

// deliver returns nil once the receiver has accepted a body. It tries again after a transient failure, until its patience ends.
func (c *client) deliver(ctx context.Context, body []byte, patience time.Duration) error {
	for deadline := time.Now().Add(patience); ; {
		if err := retry.Sleep(ctx, min(time.Until(c.notBefore), time.Until(deadline)), nil); err != nil {
			return err
		}
		if c.notBefore.After(deadline) && c.rejected != nil && !bytes.Equal(body, c.rejected) {
			return errors.New(c.failure.Error()) // as plain text, so that this body is not blamed
		} else if c.notBefore.After(deadline) {
			return c.failure
		}
		err := c.post(ctx, body)
		if err == nil {
			c.pauses.Reset()
			c.rejected = nil
			return nil
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		answer, isAnswer := errors.AsType[refusal](err)
		c.failure, c.rejected = err, nil
		if isAnswer && !answer.isTransient() {
			c.notBefore = time.Now().Add(answer.retryAfter)
			if answer.remedy() == "" {
				c.rejected = body
			}
			return err
		}
		c.notBefore = time.Now().Add(max(answer.retryAfter, c.pauses.NextBackOff()))
	}
}

// post makes one request. It uses no http.Client, so it follows no redirect and keeps no cookie.
func (c *client) post(ctx context.Context, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, c.target.timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.target.url.String(), bytes.NewReader(body))
	if err != nil {
		return withoutSecrets(err)
	}
	request.Header, err = c.target.requestHeaders(body, time.Now())
	if err != nil {
		return err
	}
	response, err := c.connections().RoundTrip(request)
	if err != nil {
		_ = c.Close() // so that the next try reads the TLS files again, and is not left with a dead HTTP/2 connection
		if ctx.Err() != nil {
			return fmt.Errorf("the receiver gave no answer within %v", c.target.timeout)
		}
		return withoutSecrets(err)
	}
	defer response.Body.Close()
	if response.StatusCode >= 200 { // the body of a 101 is the connection itself, which no timeout covers
		_, _ = io.CopyN(io.Discard, response.Body, maxAnswer) // the status is the answer, whatever follows it
	}
	if response.StatusCode/100 == 2 {
		return nil
	}
	return refusal{response.StatusCode, retryAfter(response.Header, time.Now())}
}

func (c *client) connections() *http.Transport {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transport == nil {
		c.transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.certificates.Client(), ForceAttemptHTTP2: true, TLSHandshakeTimeout: maxTimeout,
			IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxAnswer, DisableCompression: true,
		}
	}
	return c.transport
}

// Close drops the connections. A later request makes a new one.
func (c *client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transport != nil {
		c.transport.CloseIdleConnections()
		c.transport = nil
	}
	return nil
}
