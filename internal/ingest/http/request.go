package http

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/ingest/formats"
)

// A request is what the query and headers say.
type request struct {
	producer string
	number   uint64
	// key is the Idempotency-Key.
	key string

	format      formats.Format
	compression formats.Compression
	locale      formats.Locale
}

var parameters = []string{"producer", "number", "decimal-mark", "date-order"}

// parseRequest is strict, since a request whose producer was misspelt would not be safe to retry.
func parseRequest(r *http.Request) (p request, err error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return p, badRequest("the query: %w", err)
	}
	for name, values := range query {
		if !slices.Contains(parameters, name) || len(values) > 1 {
			return p, badRequest("the parameter %.40q is unknown, or there twice. There are only %s", name, strings.Join(parameters, ", "))
		}
	}
	p.producer = query.Get("producer")
	p.number, err = strconv.ParseUint(query.Get("number"), 10, 64)
	if (query.Has("producer") || query.Has("number")) && (p.producer == "" || err != nil || p.number == 0) {
		return p, badRequest("expected both a producer's name and a number from 1, as in ?producer=web-1&number=1")
	}
	if keys := r.Header.Values("Idempotency-Key"); len(keys) > 0 {
		p.key = strings.Trim(keys[0], `"`) // the standard has it in quotes, and most clients leave them out
		if len(keys) > 1 || p.key == "" || len(p.key) > limit.Name {
			return p, badRequest("expected one Idempotency-Key, of 1 to %d bytes", limit.Name)
		} else if p.producer != "" {
			return p, badRequest("the request has both an Idempotency-Key and a producer. Use one of them")
		}
	}
	p.locale = formats.Locale{DecimalMark: query.Get("decimal-mark"), DateOrder: query.Get("date-order")}
	if err := p.locale.Check(); err != nil {
		return p, badRequest("%w", err)
	}
	if strings.HasPrefix(strings.ToLower(r.Header.Get("Content-Type")), "multipart/") { // as JSON, its framing would become dead letters
		return p, statusError{http.StatusUnsupportedMediaType,
			problem.Errorf("the body is a multipart form").Fix("Send the file itself, as with: curl --data-binary @FILE")}
	}
	p.format = formats.OfContentType(r.Header.Get("Content-Type"))
	p.compression, err = formats.OfContentEncoding(strings.Join(r.Header.Values("Content-Encoding"), ", "))
	if err != nil {
		return p, statusError{http.StatusUnsupportedMediaType, err}
	}
	return p, nil
}
