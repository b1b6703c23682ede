// Package http takes records over HTTP. docs/ingest.md says what it promises.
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
	// roomBytes bounds the bodies that are being read, once they are past freeBytes. One of unknown
	// length counts as the largest.
	freeBytes = 64 << 10
	roomBytes = 8 * limit.Entry
	bodyTime  = time.Minute
	// checkpointVersion starts a producer's checkpoint; the SHA-256 of the table and its records
	// follows. The number is not that of any checkpoint of `logplayer append`.
	checkpointVersion = 0x81
)

type handler struct {
	server      *server.Server
	undelivered func(tables ...string) []string
	room        *semaphore.Weighted
}

// Handler appends each request as one transaction. It refuses those that a web page makes a browser send.
// Its answer warns of what undelivered says that no target takes.
func Handler(log *server.Server, undelivered func(tables ...string) []string) http.Handler {
	return new(http.CrossOriginProtection).Handler(handler{log, undelivered, semaphore.NewWeighted(roomBytes)})
}

type answer struct {
	Index   uint64 `json:"index,omitzero"`
	Records int    `json:"records,omitzero"`
	Retry   bool   `json:"retry,omitzero"`
	Warning string `json:"warning,omitzero"`
	Error   string `json:"error,omitzero"`
}

// A refusal is an error with its HTTP status.
type refusal struct {
	status int
	error
}

func badRequest(format string, args ...any) error {
	return refusal{http.StatusBadRequest, fmt.Errorf(format, args...)}
}

var errTooLarge = refusal{http.StatusRequestEntityTooLarge,
	problem.Errorf("the records are over the limit of %s for one request", limit.Size(limit.Entry)).Fix("Send them in several")}

var statuses = map[codes.Code]int{
	codes.InvalidArgument: http.StatusBadRequest, codes.NotFound: http.StatusNotFound, codes.FailedPrecondition: http.StatusConflict,
	codes.ResourceExhausted: http.StatusInsufficientStorage, codes.Unavailable: http.StatusServiceUnavailable,
}

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a, err := h.append(w, r)
	code := http.StatusOK
	if err != nil {
		a, code = answer{Error: words.Error(err)}, cmp.Or(statuses[status.Code(err)], http.StatusInternalServerError)
	}
	if refused, ok := errors.AsType[refusal](err); ok {
		code = refused.status
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(bodyTime)) // the server's has run since the headers
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	text, _ := json.Marshal(a) // words.Error gives UTF-8
	_, _ = w.Write(append(text, '\n'))
}

func (h handler) append(w http.ResponseWriter, r *http.Request) (a answer, err error) {
	table := r.PathValue("table")
	producer, number, err := parseQuery(r.URL.RawQuery)
	if err != nil {
		return a, err
	}
	log, err := h.server.Writer(r.Context())
	if status.Code(err) == codes.FailedPrecondition { // which is no fault of the producer's number
		return a, refusal{http.StatusMisdirectedRequest, err}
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
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTime)) // without it, the server's shorter one stands
	body, err := bodyOf(w, r)
	if err != nil {
		return a, err
	}
	metered := &meter{body: body, ctx: r.Context(), room: h.room, size: size}
	defer metered.release()
	t, count, err := read(log, table, metered)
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

// A meter takes room for a body once that has proved large.
type meter struct {
	body       io.Reader
	ctx        context.Context
	room       *semaphore.Weighted
	size, read int64
	holding    bool
}

func (m *meter) Read(b []byte) (n int, err error) {
	if m.read >= freeBytes && !m.holding {
		if err := m.room.Acquire(m.ctx, m.size); err != nil {
			return 0, err
		}
		m.holding = true
	}
	n, err = m.body.Read(b)
	m.read += int64(n)
	return n, err
}

func (m *meter) release() {
	if m.holding {
		m.room.Release(m.size)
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
		return nil, refusal{http.StatusUnsupportedMediaType, problem.Errorf("the encoding %.40q is not known", encoding).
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
		} else if _, large := errors.AsType[*http.MaxBytesError](err); large {
			return t, 0, errTooLarge
		} else if err != nil {
			return t, 0, badRequest("cannot read the body: %w. Nothing was appended", err)
		}
		m := span.Put(table, nil, line)
		if _, err := validator.Validate(&m); errors.Is(err, record.ErrTrailing) || errors.Is(err, io.ErrUnexpectedEOF) {
			return t, 0, badRequest("line %d: %w. Put each record on one line of its own; curl needs --data-binary to keep those. Nothing was appended", lines.Number, err)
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
