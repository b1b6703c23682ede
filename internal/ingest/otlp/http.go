package otlp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/ingest/formats"
	"github.com/logplayer/logplayer/internal/net/admit"
	"github.com/logplayer/logplayer/internal/net/rpc"
)

const protobufType, jsonType = "application/x-protobuf", "application/json"

// Of these, OTLP's clients try again only after 503.
var statuses = map[codes.Code]int{
	codes.InvalidArgument: http.StatusBadRequest, codes.ResourceExhausted: http.StatusRequestEntityTooLarge,
	codes.Unimplemented: http.StatusUnsupportedMediaType, codes.FailedPrecondition: http.StatusMisdirectedRequest,
}

// Handlers returns the HTTP handlers by their routes. They refuse cross-origin requests from browsers.
func (r *Receiver) Handlers() map[string]http.Handler {
	handlers := map[string]http.Handler{}
	for _, s := range signals {
		handlers["POST "+s.path] = new(http.CrossOriginProtection).Handler(http.HandlerFunc(func(w http.ResponseWriter, posted *http.Request) {
			q := &request{signal: s}
			warning, err := r.servePost(w, posted, q)
			respond(w, q.isJSON, warning, err)
		}))
	}
	return handlers
}

func (r *Receiver) servePost(w http.ResponseWriter, posted *http.Request, q *request) (warning string, err error) {
	mediaType, _, _ := mime.ParseMediaType(posted.Header.Get("Content-Type"))
	q.isJSON = mediaType == jsonType
	if !q.isJSON && mediaType != protobufType {
		return "", rpc.Coded(codes.Unimplemented, fmt.Errorf("the Content-Type must be %s or %s", protobufType, jsonType))
	}
	q.compression, err = formats.OfContentEncoding(strings.Join(posted.Header.Values("Content-Encoding"), ", "))
	if err != nil {
		return "", rpc.Coded(codes.Unimplemented, err)
	}
	q.body, q.converted, err = r.readBody(w, posted)
	defer q.converted()
	if err != nil {
		return "", err
	}
	return r.export(posted.Context(), q)
}

// readBody reads a body by the rules for a gRPC request. It counts against the byte budget until release is called, but
// only once it has turned out not to be small. One of unknown length then counts as the largest that is allowed.
func (r *Receiver) readBody(w http.ResponseWriter, posted *http.Request) (_ []byte, release func(), err error) {
	release = func() {}
	size := posted.ContentLength
	if size > maxBody {
		return nil, release, tooLarge("the request is", maxBody)
	} else if size < 0 {
		size = maxBody
	}
	var body bytes.Buffer
	readPiece := func(n int64) error {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(admit.StallTimeout)) // if this fails, the server's shorter deadline applies
		_, err := io.CopyN(&body, posted.Body, n)
		return err
	}
	err = readPiece(admit.SmallRequest + 1)
	if err == nil {
		free, err := r.gate.Reserve(posted.Context(), size)
		if err != nil {
			return nil, release, rpc.Unavailable(err)
		}
		release = sync.OnceFunc(free)
	}
	for err == nil && body.Len() <= maxBody {
		err = readPiece(admit.PieceBytes)
	}
	switch {
	case body.Len() > maxBody:
		return nil, release, tooLarge("the request is", maxBody)
	case !errors.Is(err, io.EOF):
		return nil, release, rpc.Unavailable(fmt.Errorf("cannot read the request: %w", err))
	}
	return body.Bytes(), release, nil
}

// respond answers in the request's encoding, with a google.rpc.Status for an error.
func respond(w http.ResponseWriter, isJSON bool, warning string, err error) {
	code, body := http.StatusOK, encodeResponse(warning)
	failure := status.New(status.Code(err), words.Error(err)).Proto()
	switch { // texts of UTF-8 always encode
	case err != nil && isJSON:
		body, _ = protojson.Marshal(failure)
	case err != nil:
		body, _ = proto.Marshal(failure)
	case isJSON && warning != "":
		body, _ = json.Marshal(map[string]map[string]string{"partialSuccess": {"errorMessage": warning}})
	case isJSON:
		body = []byte("{}")
	}
	if err != nil {
		code = cmp.Or(statuses[status.Code(err)], http.StatusServiceUnavailable)
	}
	w.Header().Set("Content-Type", protobufType)
	if isJSON {
		w.Header().Set("Content-Type", jsonType)
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(admit.StallTimeout)) // the server's own has been running since the headers arrived
	w.WriteHeader(code)
	_, _ = w.Write(body)
}
