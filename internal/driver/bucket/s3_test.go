package bucket

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// These tests use mocks, for what a real server will not do on demand.

// setEnvironment leaves the process no setting for AWS but these names and values.
func setEnvironment(t *testing.T, pairs ...string) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(t.TempDir(), "credentials"))
	for pair := range slices.Chunk(pairs, 2) {
		t.Setenv(pair[0], pair[1])
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// mock returns the URL of a table on a server, for which it sets keys.
func mock(t *testing.T, handler http.HandlerFunc) string {
	setEnvironment(t, "AWS_ACCESS_KEY_ID", "test", "AWS_SECRET_ACCESS_KEY", "test")
	return "s3://lake/table?endpoint=" + serve(t, handler)
}

func openS3(t *testing.T, text string) Bucket {
	t.Helper()
	b, err := parse(t, text).Open()
	must(t, err)
	return b
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>no</Message></Error>", code)
}

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice that the client has gone
	<-r.Context().Done()
}

// everyCallFails wants errors that have the words, and that a caller cannot take for an answer.
func everyCallFails(ctx context.Context, t *testing.T, b Bucket, words ...string) {
	var calls sync.WaitGroup
	for name, call := range map[string]func() error{
		"Get":     func() error { _, err := b.Get(ctx, "x"); return err },
		"Stat":    func() error { _, err := b.Stat(ctx, "x"); return err },
		"List":    func() error { _, err := b.List(ctx, "", "", ""); return err },
		"Create":  func() error { return b.Create(ctx, "x", []byte("x")) },
		"Replace": func() error { return b.Replace(ctx, "x", []byte("x")) },
		"Delete":  func() error { return b.Delete(ctx, "x") },
	} {
		calls.Go(func() {
			err := call()
			lacks := func(word string) bool { return !strings.Contains(err.Error(), word) }
			if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) || slices.ContainsFunc(words, lacks) {
				t.Errorf("%s: %v, want %q", name, err, words)
			}
		})
	}
	calls.Wait()
}

func TestRefusalsNameTheirCause(t *testing.T) {
	for _, c := range []struct {
		status     int
		code, want string
	}{
		{http.StatusNotFound, "NoSuchBucket", `has no bucket "lake"`},
		{http.StatusForbidden, "AccessDenied", "access is denied"},
		{http.StatusBadRequest, "AuthorizationHeaderMalformed", `Set the URL's region to "eu-west-1"`},
	} {
		b := openS3(t, mock(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
			refuse(w, c.status, c.code)
		}))
		everyCallFails(t.Context(), t, b, c.want, "s3://lake/table/")
	}
}

func TestCallsEndWithTheirContext(t *testing.T) {
	b := openS3(t, mock(t, hang))
	ctx, cancel := context.WithTimeoutCause(t.Context(), 50*time.Millisecond, errors.New("the caller left"))
	defer cancel()
	began := time.Now()
	everyCallFails(ctx, t, b, "the caller left") // while they wait
	everyCallFails(ctx, t, b, "the caller left") // before they begin
	if took := time.Since(began); took > s3IdleTimeout/2 {
		t.Fatalf("the calls took %v", took)
	}
}

func TestCallsGiveUpOnAHungServer(t *testing.T) {
	b, err := parse(t, mock(t, hang)).open(30 * time.Millisecond)
	must(t, err)
	everyCallFails(t.Context(), t, b, "has stopped answering")
}

func TestGetGivesUpOnHalfAnAnswer(t *testing.T) {
	b, err := parse(t, mock(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		w.Header().Set("Content-Length", "8")
		fmt.Fprint(w, "half")
		w.(http.Flusher).Flush()
		hang(w, r)
	})).open(100 * time.Millisecond)
	must(t, err)
	if data, err := b.Get(t.Context(), "x"); data != nil || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("%q, %v", data, err)
	}
}

func TestCreateRefusesAServerThatOverwrites(t *testing.T) {
	var objects sync.Map
	b := openS3(t, mock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			objects.Store(r.URL.Path, true)
		} else {
			objects.Delete(r.URL.Path)
			w.WriteHeader(http.StatusNoContent)
		}
	}))
	for range 2 {
		if err := b.Create(t.Context(), "commit", nil); err == nil || !strings.Contains(err.Error(), "could lose commits") {
			t.Fatal(err)
		}
	}
	for name := range objects.Range {
		t.Errorf("%s is on the server", name)
	}
}

func TestCreateProvesOnceAndRetriesAConflict(t *testing.T) {
	var probes, tries, conflicts atomic.Int32
	b := openS3(t, mock(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodDelete:
			w.WriteHeader(http.StatusNoContent)
		case r.Header.Get("If-None-Match") != "*":
			refuse(w, http.StatusBadRequest, "NotConditional")
		case strings.Contains(r.URL.Path, probePrefix):
			if probes.Add(1) > 1 {
				refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
			}
		case tries.Add(1) <= conflicts.Load():
			refuse(w, http.StatusConflict, "ConditionalRequestConflict")
		}
	}))
	conflicts.Store(2)
	must(t, b.Create(t.Context(), "a", []byte("a")))
	conflicts.Store(100)
	if err := b.Create(t.Context(), "b", []byte("b")); err == nil || errors.Is(err, fs.ErrExist) {
		t.Errorf("after nothing but conflicts: %v", err)
	}
	if probes.Load() != 2 || tries.Load() != 3+4 {
		t.Errorf("%d writes of a probe, and %d of files", probes.Load(), tries.Load())
	}
}

// A bucket with Object Lock refuses a put that has no checksum.
func TestEveryPutHasAChecksum(t *testing.T) {
	var stored sync.Map
	b := openS3(t, mock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPut {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		body, _ := io.ReadAll(r.Body)
		sum := md5.Sum(body)
		if r.Header.Get("Content-MD5") != base64.StdEncoding.EncodeToString(sum[:]) {
			refuse(w, http.StatusBadRequest, "InvalidRequest")
			return
		}
		if _, taken := stored.LoadOrStore(r.URL.Path, true); taken && r.Header.Get("If-None-Match") == "*" {
			refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
		}
	}))
	must(t, b.Create(t.Context(), "x", []byte("first")))
	must(t, b.Replace(t.Context(), "x", nil))
}
