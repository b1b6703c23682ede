// Package http appends records that are posted as JSON Lines, for producers that have no gRPC client.
// docs/ingest.md describes its guarantees.
package http

import (
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/log/server"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/jsonl"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// Route is the pattern under which to serve a Handler.
const Route = "POST /v1/tables/{table}/records"

const (
	// memoryBudget limits the total size of the bodies being read at once. A body only counts once it is past
	// smallBodyBytes, and one of unknown length counts as the largest that is allowed.
	smallBodyBytes = 64 << 10
	memoryBudget   = 8 * limit.Entry
	bodyTimeout    = time.Minute
	// checkpointVersion starts a producer's checkpoint; the SHA-256 of the table and its records
	// follows. The number is not that of any checkpoint of `logplayer append`.
	checkpointVersion = 0x81
)

type handler struct {
	server      *server.Server
	undelivered func(tables ...string) []string
	budget      *semaphore.Weighted
}

// Handler appends each request as one transaction. It refuses cross-origin requests from browsers. Its response
// has a warning if undelivered reports that no target takes the table.
func Handler(log *server.Server, undelivered func(tables ...string) []string) http.Handler {
	return new(http.CrossOriginProtection).Handler(handler{log, undelivered, semaphore.NewWeighted(memoryBudget)})
}

type response struct {
	Index   uint64 `json:"index,omitzero"`
	Records int    `json:"records,omitzero"`
	Retry   bool   `json:"retry,omitzero"`
	Warning string `json:"warning,omitzero"`
	Error   string `json:"error,omitzero"`
}

// A statusError is an error with its HTTP status.
type statusError struct {
	status int
	error
}

func badRequest(format string, args ...any) error {
	return statusError{http.StatusBadRequest, fmt.Errorf(format, args...)}
}

var errTooLarge = statusError{http.StatusRequestEntityTooLarge,
	problem.Errorf("the records are over the limit of %s for one request", limit.Size(limit.Entry)).Fix("Send them in several")}

var statuses = map[codes.Code]int{
	codes.InvalidArgument: http.StatusBadRequest, codes.NotFound: http.StatusNotFound, codes.FailedPrecondition: http.StatusConflict,
	codes.ResourceExhausted: http.StatusInsufficientStorage, codes.Unavailable: http.StatusServiceUnavailable,
}

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a, err := h.append(w, r)
	code := http.StatusOK
	if err != nil {
		a = response{Error: words.Error(err)}
		code = cmp.Or(statuses[status.Code(err)], http.StatusInternalServerError)
	}
	if withStatus, ok := errors.AsType[statusError](err); ok {
		code = withStatus.status
	}
	// The server's own write deadline has been running since the headers arrived.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(bodyTimeout))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	text, _ := json.Marshal(a) // words.Error gives UTF-8
	_, _ = w.Write(append(text, '\n'))
}

func (h handler) append(w http.ResponseWriter, r *http.Request) (a response, err error) {
	table := r.PathValue("table")
	producer, number, err := parseQuery(r.URL.RawQuery)
	if err != nil {
		return a, err
	}
	log, err := h.server.Writer(r.Context())
	if status.Code(err) == codes.FailedPrecondition { // not a conflict over the producer's number, so it must not be a 409
		return a, statusError{http.StatusMisdirectedRequest, err}
	} else if err != nil {
		return a, err
	}
	if _, err := log.Table(table); err != nil {
		return a, err
	}
	size := r.ContentLength
	if size > limit.Entry {
		return a, errTooLarge
	} else if size < 0 || r.Header.Get("Content-Encoding") != "" {
		size = limit.Entry
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // if this fails, the server's shorter deadline applies
	body, err := bodyOf(w, r)
	if err != nil {
		return a, err
	}
	budgeted := &budgetedReader{body: body, ctx: r.Context(), budget: h.budget, size: size}
	defer budgeted.release()
	t, count, err := read(log, table, budgeted)
	if err != nil {
		return a, err
	}
	a.Index, a.Retry, err = log.AppendOnce(r.Context(), producer, number, t)
	a.Records = count
	for _, part := range h.undelivered(table) {
		a.Warning = "no target of this daemon takes " + part
	}
	return a, err
}

// A budgetedReader reserves a body's size from the memory budget once the body turns out to be large.
type budgetedReader struct {
	body       io.Reader
	ctx        context.Context
	budget     *semaphore.Weighted
	size, read int64
	holding    bool
}

func (m *budgetedReader) Read(b []byte) (n int, err error) {
	if m.read >= smallBodyBytes && !m.holding {
		if err := m.budget.Acquire(m.ctx, m.size); err != nil {
			return 0, err
		}
		m.holding = true
	}
	n, err = m.body.Read(b)
	m.read += int64(n)
	return n, err
}

func (m *budgetedReader) release() {
	if m.holding {
		m.budget.Release(m.size)
	}
}

// parseQuery is strict, since a request whose producer was misspelt would not be safe to retry.
func parseQuery(raw string) (producer string, number uint64, err error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return "", 0, badRequest("the query: %w", err)
	}
	for name, values := range query {
		if name != "producer" && name != "number" || len(values) > 1 {
			return "", 0, badRequest("the parameter %.40q is unknown, or there twice. There are only producer and number", name)
		}
	}
	producer = query.Get("producer")
	number, err = strconv.ParseUint(query.Get("number"), 10, 64)
	if len(query) > 0 && (producer == "" || err != nil || number == 0) {
		return "", 0, badRequest("expected both a producer's name and a number from 1, as in ?producer=web-1&number=1")
	}
	return producer, number, nil
}

func bodyOf(w http.ResponseWriter, r *http.Request) (body io.ReadCloser, err error) {
	switch encoding := r.Header.Get("Content-Encoding"); encoding {
	case "", "identity":
		body = r.Body
	case "gzip":
		body, err = gzip.NewReader(http.MaxBytesReader(w, r.Body, limit.Entry))
		if err != nil {
			return nil, badRequest("the body is not gzip: %w", err)
		}
	default:
		return nil, statusError{http.StatusUnsupportedMediaType, problem.Errorf("the encoding %.40q is not known", encoding).
			Fix("Use gzip or none")}
	}
	return http.MaxBytesReader(w, body, limit.Entry), nil
}

func read(log *writer.Writer, table string, body io.Reader) (t rpc.Transaction, count int, err error) {
	var draft span.Draft
	hash, validator := sha256.New(), log.NewValidator()
	defer validator.Close()
	fmt.Fprintf(hash, "%q", table)
	for lines := jsonl.NewLines(body); ; {
		line, err := lines.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if _, large := errors.AsType[*http.MaxBytesError](err); large {
			return t, 0, errTooLarge
		}
		if err != nil {
			return t, 0, badRequest("cannot read the body: %w. Nothing was appended", err)
		}
		m := span.Put(table, nil, line)
		_, err = validator.Validate(&m)
		if errors.Is(err, record.ErrTrailing) || errors.Is(err, io.ErrUnexpectedEOF) {
			return t, 0, badRequest("line %d: %w. Put each record on one line of its own; "+
				"curl needs --data-binary to keep those. Nothing was appended", lines.Number, err)
		} else if err != nil {
			return t, 0, badRequest("line %d: %w. Nothing was appended", lines.Number, err)
		}
		if draft.Add(m) != nil { // a put of a registered table can only be too large
			return t, 0, errTooLarge
		}
		hash.Write(append(line, '\n'))
	}
	count = draft.Len()
	if count == 0 {
		return t, 0, badRequest("the body has no records. Send JSON Lines, as with: curl --data-binary @FILE")
	}
	return rpc.Transaction{Transaction: draft.Take(0, false), Checkpoint: hash.Sum([]byte{checkpointVersion})}, count, nil
}
