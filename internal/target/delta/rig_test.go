package delta

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/row/parquetfile"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

// A memory is a bucket that is quick, and whose files have the time of a synctest bubble.
type memory struct {
	mu    sync.Mutex
	data  map[string][]byte
	files map[string]bucket.File
	gets  int
}

func newMemory() *memory { return &memory{data: map[string][]byte{}, files: map[string]bucket.File{}} }

func (m *memory) Get(ctx context.Context, name string) ([]byte, error) {
	_, err := m.Stat(ctx, name)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.gets++
	return m.data[name], err
}

func (m *memory) GetRange(ctx context.Context, name string, offset, size int64) ([]byte, error) {
	data, err := m.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	return data[offset:][:size], nil
}

func (m *memory) Stat(_ context.Context, name string) (bucket.File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if f, ok := m.files[name]; ok {
		return f, nil
	}
	return bucket.File{}, fs.ErrNotExist
}

func (m *memory) List(_ context.Context, folder, prefix, after string) (files []bucket.File, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(m.files)) {
		if f := m.files[name]; path.Join(folder, f.Name) == name && strings.HasPrefix(f.Name, prefix) && f.Name > after {
			files = append(files, f)
		}
	}
	return files, nil
}

func (m *memory) put(name string, data []byte, replace bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, taken := m.files[name]; taken && !replace {
		return fs.ErrExist
	}
	m.data[name], m.files[name] = slices.Clone(data), bucket.File{Name: path.Base(name), Size: int64(len(data)), Modified: time.Now()}
	return nil
}

func (m *memory) Create(_ context.Context, name string, data []byte) error {
	return m.put(name, data, false)
}

func (m *memory) Replace(_ context.Context, name string, data []byte) error {
	return m.put(name, data, true)
}

func (m *memory) Delete(_ context.Context, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.files, name)
	delete(m.data, name)
	return nil
}

func (*memory) Sync(context.Context, string) error            { return nil }
func (*memory) RemoveTempFiles(context.Context, string) error { return nil }

// A hooked bucket lets a test step in around each Create.
type hooked struct {
	bucket.Bucket
	around func(name string, create func() error) error
}

func (h hooked) Create(ctx context.Context, name string, data []byte) error {
	return h.around(name, func() error { return h.Bucket.Create(ctx, name, data) })
}

func isCommit(name string) bool { return strings.HasSuffix(name, ".json") }

var quiet = slog.New(slog.DiscardHandler)

func open(t *testing.T, files bucket.Bucket) *Store {
	s := Open(files, Options{}, quiet)
	t.Cleanup(func() { check.OK(t, s.Close()) })
	return s
}

// counting is spantest.Counting, as the player sends it to a store.
func counting(after, to uint64) span.Span {
	if s := spantest.Counting(after, to); after == 0 {
		return check.Must(span.Decode(span.Position{}, s.To(), s.Bytes()))
	}
	return spantest.Counting(after, to)
}

// count applies the entries after an index, one commit each.
func count(t *testing.T, s *Store, after, to uint64) {
	t.Helper()
	for index := after; index < to; index++ {
		check.OK(t, s.Apply(t.Context(), "main", counting(index, index+1)))
	}
}

func latest(files bucket.Bucket) *table {
	t := &table{bucket: files}
	if err := t.refresh(context.Background()); err != nil {
		panic(err)
	}
	return t
}

// texts returns a column of the table, the shorter values first.
func texts(files bucket.Bucket, name string) (values []string, err error) {
	for file := range latest(files).files {
		data, missing := files.Get(context.Background(), file)
		err = errors.Join(err, missing, parquetfile.Scan(data, func(path []string) parquetfile.Visitor {
			if path[0] != name {
				return nil
			}
			return func(_, _ int, value any) { values = append(values, fmt.Sprint(value)) }
		}))
	}
	slices.SortFunc(values, func(a, b string) int { return strings.Compare(fmt.Sprintf("%20s", a), fmt.Sprintf("%20s", b)) })
	return values, err
}

func counted(t *testing.T, files bucket.Bucket, to uint64) {
	t.Helper()
	check.Equal(t, check.Must(texts(files, "_value")), spantest.Count(0, to))
}

func dataFiles(files bucket.Bucket) []bucket.File {
	return check.Must(files.List(context.Background(), "", filePrefix, ""))
}

// commitAsOther writes a commit as another engine would.
func commitAsOther(t *testing.T, files bucket.Bucket, actions ...action) {
	t.Helper()
	check.OK(t, files.Create(t.Context(), logPath(commitName(latest(files).version+1)), check.Must(encodeActions(actions))))
}
