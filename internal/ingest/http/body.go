package http

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/ingest/formats"
)

const (
	// memoryBudget limits the total size of the bodies being read at once. A body only counts once it is past
	// smallBodyBytes, and one of unknown length counts as the largest that is allowed.
	smallBodyBytes = 64 << 10
	memoryBudget   = 8 * limit.Entry
	bodyTimeout    = time.Minute

	// A small body in any other form than plain JSON may need much memory, so only so many are decoded at once.
	maxDecoders   = 4
	decoderMemory = 4 * limit.Entry
)

// bodies bounds the memory that all requests take together.
type bodies struct{ bytes, decoders *semaphore.Weighted }

func newBodies() bodies {
	return bodies{semaphore.NewWeighted(memoryBudget), semaphore.NewWeighted(maxDecoders)}
}

// withBody calls use with the plain bytes of a request's body. That calls decoded with the size of its transaction as
// soon as it has read them, which gives the decoder to the next request while this one waits for the log.
func (b bodies) withBody(w http.ResponseWriter, r *http.Request, p request, use func(body io.Reader, decoded func(size int)) error) error {
	size := r.ContentLength
	if size > limit.Entry {
		return errTooLarge
	} else if size < 0 {
		size = limit.Entry
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // if this fails, the server's shorter deadline applies
	budgeted := &budgetedReader{body: http.MaxBytesReader(w, r.Body, limit.Entry), ctx: r.Context(), budget: b.bytes, size: size}
	defer budgeted.release()
	if p.format == formats.JSON && p.compression == "" {
		return use(budgeted, func(int) {})
	}

	// The whole body comes first, so that a slow client does not hold a decoder.
	sent, err := io.ReadAll(budgeted)
	if err != nil {
		return refusal(err)
	}
	if err := b.decoders.Acquire(r.Context(), 1); err != nil {
		return err
	}
	hasDecoder := true
	defer func() {
		if hasDecoder {
			b.decoders.Release(1)
		}
	}()
	plain, err := decompress(sent, p.compression)
	if err != nil {
		return refusal(err)
	}
	return use(bytes.NewReader(plain), func(size int) {
		if size <= smallBodyBytes { // a large transaction keeps it, as the bound on its own memory
			hasDecoder = false
			b.decoders.Release(1)
		}
	})
}

func decompress(sent []byte, compression formats.Compression) ([]byte, error) {
	if compression == "" {
		return sent, nil
	}
	plain, release, err := compression.Decompress(bytes.NewReader(sent), decoderMemory)
	if err != nil {
		return nil, err
	}
	defer release()
	return io.ReadAll(http.MaxBytesReader(nil, io.NopCloser(plain), limit.Entry))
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
