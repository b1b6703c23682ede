package webhook

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// maxRetryAfter keeps a wrong clock or unit from stopping a target for days.
const maxRetryAfter = time.Hour

// A refusal is an answer other than 2xx. It has nothing of the answer's text, which often repeats the URL's path, a
// header or the events.
type refusal struct {
	status int
	// retryAfter is how long the receiver asked to be left alone.
	retryAfter time.Duration
}

func (r refusal) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("the receiver answered %d %s", r.status, http.StatusText(r.status)))
	if r.retryAfter > 0 {
		text += fmt.Sprintf(", and is left alone for %v as it asked", r.retryAfter)
	}
	return text
}

// isTransient reports whether the same request may succeed later with nobody's help.
func (r refusal) isTransient() bool {
	switch r.status {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	}
	return r.status < 300 || r.status >= 500
}

// remedy returns what to do about a refusal that any other entry would get too, and "" if the entry may be at fault.
func (r refusal) remedy() string {
	const reload = ", and run: logplayer reload"
	switch r.status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired:
		return "Give the target the `secrets` and `headers` that its receiver expects" + reload
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusRequestURITooLong, http.StatusMisdirectedRequest, http.StatusUpgradeRequired:
		return "Have the receiver take a POST at that address. Or correct the target's `url`" + reload
	case http.StatusGone:
		return "The receiver wants no more. Take the target out of the config or give it another `url`" + reload
	case http.StatusPaymentRequired, http.StatusNotAcceptable, http.StatusLengthRequired, http.StatusUnsupportedMediaType,
		http.StatusExpectationFailed, http.StatusPreconditionRequired, http.StatusRequestHeaderFieldsTooLarge:
		return "Have the receiver take a POST of application/json with the target's headers. It then goes on by itself"
	}
	if r.status < 400 {
		return "Redirects are not followed. Put the final address into the target's `url`" + reload
	}
	return ""
}

// halt returns the error for a refusal with a remedy. It is no rejection, so the entry cannot be skipped.
func (r refusal) halt(index uint64) error {
	return problem.Halt(problem.Errorf("at entry %d, which is not at fault, %w", index, r).Fix("%s", r.remedy()))
}

// retryAfter reads an answer's Retry-After. A date counts from the answer's own Date, so the two clocks need not agree.
func retryAfter(h http.Header, now time.Time) time.Duration {
	text := h.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if sent, err := http.ParseTime(h.Get("Date")); err == nil {
		now = sent
	}
	return min(max(until.Sub(now), 0), maxRetryAfter)
}

// withoutSecrets returns what may be shown of a failure to get an answer. The errors of net/http quote what they could
// not parse, which may be the request itself, so only those of the network and of TLS pass.
func withoutSecrets(err error) error {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificate
	}
	if record, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return record
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the receiver closed the connection without an answer")
	}
	return errors.New("the connection broke, or the answer was not HTTP")
}
