package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/wal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func silent(_, _ uint64) {}

var (
	ofLog    = Manifest{Kind: Daemon, Log: &Log{Name: "main", Base: 3, End: 9}}
	logFiles = []string{"operator.db", "log/000000000007.wal", "log/000000000008.wal", "log/head"}
)

// sample returns a backup in which each file holds its own name.
func sample(m Manifest, names ...string) (file []byte) {
	var parts []Part
	for _, name := range names {
		parts = append(parts, InMemory(name, []byte(name)))
	}
	check.Must(0, Write(m, parts, func(piece []byte) error { file = append(file, piece...); return nil }))
	return file
}

// repack rewrites an archive, with what change writes in place of each member.
func repack(file []byte, change func(w *tar.Writer, h *tar.Header, content []byte)) []byte {
	var out bytes.Buffer
	r, w := tar.NewReader(bytes.NewReader(file)), tar.NewWriter(&out)
	for h, err := r.Next(); err == nil; h, err = r.Next() {
		change(w, h, check.Must(io.ReadAll(r)))
	}
	check.Must(0, w.Close())
	return out.Bytes()
}

func put(w *tar.Writer, name string, content []byte) {
	check.Must(0, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))}))
	check.Must(w.Write(content))
}

func zipped(file []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	check.Must(w.Write(file))
	check.Must(0, w.Close())
	return out.Bytes()
}

func filesIn(dir string) (names []string) {
	check.Must(0, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			names = append(names, check.Must(filepath.Rel(dir, path)))
		}
		return err
	}))
	return names
}

func TestRestoreFillsAFolderInPlace(t *testing.T) {
	for _, file := range [][]byte{sample(ofLog, logFiles...), zipped(sample(ofLog, logFiles...)), append(sample(ofLog, logFiles...), make([]byte, 9000)...)} {
		dir := t.TempDir()
		check.OK(t, os.Mkdir(filepath.Join(dir, "lost+found"), 0o700))
		check.OK(t, os.Mkdir(filepath.Join(dir, "log"), 0o700))
		before := check.Must(os.Stat(dir))
		m := check.Must(Restore(t.Context(), bytes.NewReader(file), dir, silent))
		check.Equal(t, m.String(), `log "main" with entries 4 to 9, and the operator state`)
		check.Equal(t, os.SameFile(before, check.Must(os.Stat(dir))), true)
		check.Equal(t, filesIn(dir), slices.Sorted(slices.Values(logFiles)))
		for _, name := range logFiles {
			check.Equal(t, string(check.Must(os.ReadFile(filepath.Join(dir, name)))), name)
			check.Equal(t, check.Must(os.Stat(filepath.Join(dir, name))).Mode(), 0o600)
		}
	}
}

func TestEveryCutIsRefused(t *testing.T) {
	for _, file := range [][]byte{sample(ofLog, logFiles...), zipped(sample(ofLog, logFiles...))} {
		for size := 2; size < len(file); size += 1 + size%2*(size%7) {
			_, err := Check(t.Context(), bytes.NewReader(file[:size]), silent)
			check.Error(t, err, "cut short")
		}
		for size := 512; size < len(file); size += 512 {
			_, err := Check(t.Context(), bytes.NewReader(file[:size]), silent)
			check.Error(t, err, "cut short")
		}
	}
}

func TestEveryFlippedBitIsRefused(t *testing.T) {
	file := sample(Manifest{Kind: Shard}, StoreName)
	for i := range file {
		if file[i] == 0 || i%512 == 155 { // tar pads its files, and each header's checksum, with bytes that mean nothing
			continue
		}
		file[i] ^= 1
		if _, err := Check(t.Context(), bytes.NewReader(file), silent); err == nil {
			t.Fatalf("byte %d was changed, and the backup passed", i)
		}
		file[i] ^= 1
	}
}

func TestBadFilesLeaveNothing(t *testing.T) {
	good := sample(ofLog, logFiles...)
	swap := func(member string, write func(w *tar.Writer, content []byte)) []byte {
		return repack(good, func(w *tar.Writer, h *tar.Header, content []byte) {
			if h.Name == member {
				write(w, content)
			} else {
				put(w, h.Name, content)
			}
		})
	}
	manifest := func(text string) []byte {
		return swap(manifestName, func(w *tar.Writer, _ []byte) { put(w, manifestName, []byte(text)) })
	}
	badZip := zipped(good)
	badZip[len(badZip)-5] ^= 1
	for want, file := range map[string][]byte{
		"it is empty":                          nil,
		"not a LogPlayer backup, which is":     zipped([]byte("some other file")),
		"its manifest names no format":         manifest(`{"name":"another program"}`),
		"its manifest cannot be read":          manifest(`{`),
		"backup format 2, and this release":    manifest(`{"format":2,"files":"new"}`),
		"packed with zstd":                     []byte("\x28\xb5\x2f\xfd and so on"),
		"cut short":                            good[:len(good)-1500],
		"gzip: invalid checksum":               badZip,
		"more follows the end":                 slices.Concat(good, good),
		`unknown kind "lake"`:                  sample(Manifest{Kind: "lake"}, StoreName),
		"it lists no file":                     sample(Manifest{Kind: Shard}),
		"lacks the files of a log":             sample(ofLog, "log/head"),
		`lists the unexpected name "../x"`:     sample(Manifest{Kind: Shard}, "../x"),
		`lists the unexpected name "shard.db"`: sample(Manifest{Kind: Shard}, StoreName, StoreName),
		`name "log/000000000003.wal"`:          sample(ofLog, "log/000000000001.wal", "log/000000000003.wal", "log/head"),
		`name "notes" where log/head should`:   swap("log/head", func(w *tar.Writer, b []byte) { put(w, "notes", b) }),
		"log/head does not match its checksum": swap("log/head", func(w *tar.Writer, b []byte) { put(w, "log/head", bytes.ToUpper(b)) }),
		`name "notes" after its checksums`:     swap(sumsName, func(w *tar.Writer, b []byte) { put(w, sumsName, b); put(w, "notes", nil) }),
		"log/head is not a plain file": swap("log/head", func(w *tar.Writer, _ []byte) {
			check.OK(t, w.WriteHeader(&tar.Header{Name: "log/head", Typeflag: tar.TypeSymlink, Linkname: "elsewhere"}))
		}),
	} {
		parent := t.TempDir()
		_, err := Restore(t.Context(), bytes.NewReader(file), filepath.Join(parent, "data"), silent)
		check.Error(t, err, want)
		check.Equal(t, len(check.Must(os.ReadDir(parent))), 0)
	}
}

func TestRestoreRefusesAFolderWithData(t *testing.T) {
	for name, want := range map[string]string{"log/head": "a log", "log/000000000002.wal": "a log", "operator.db": "operator state", "shard.db": "a store"} {
		for _, file := range [][]byte{sample(ofLog, logFiles...), sample(Manifest{Kind: Shard}, StoreName)} {
			dir := t.TempDir()
			check.OK(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
			check.OK(t, os.WriteFile(filepath.Join(dir, name), []byte("precious"), 0o600))
			_, err := Restore(t.Context(), bytes.NewReader(file), dir, silent)
			check.Error(t, err, "already has "+want)
			check.Equal(t, filesIn(dir), []string{name})
		}
	}
}

// A copy of the folder, made while a restore runs, is what a crash would leave.
func TestACrashedRestoreIsRefusedAndCanBeRunAgain(t *testing.T) {
	file, dir := sample(ofLog, logFiles...), t.TempDir()
	var crashes []string
	check.Must(Restore(t.Context(), bytes.NewReader(file), dir, func(_, _ uint64) {
		_, err := wal.Open(wal.Options{Dir: filepath.Join(dir, LogFolder)})
		check.Error(t, err, "is locked")
		crashes = append(crashes, t.TempDir())
		check.OK(t, os.CopyFS(crashes[len(crashes)-1], os.DirFS(dir)))
	}))
	// The last to come about is one with every file named but the head.
	check.OK(t, os.WriteFile(filepath.Join(dir, headName), []byte(unfinished), 0o600))
	for _, crashed := range []string{crashes[0], crashes[len(crashes)/2], crashes[len(crashes)-1], dir} {
		_, err := wal.Open(wal.Options{Dir: filepath.Join(crashed, LogFolder)})
		check.Error(t, err, "the log is damaged")
		check.Must(Restore(t.Context(), bytes.NewReader(sample(ofLog, "log/000000000001.wal", headName)), crashed, silent))
		check.Equal(t, filesIn(crashed), []string{"log/000000000001.wal", headName})
	}
}

func TestAnInterruptedRestoreLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	dir := t.TempDir()
	_, err := Restore(ctx, bytes.NewReader(sample(ofLog, logFiles...)), dir, func(_, _ uint64) { cancel() })
	check.Error(t, err, "canceled")
	check.Equal(t, len(check.Must(os.ReadDir(dir))), 0)
}

func TestSaveNamesOnlyAWholeFile(t *testing.T) {
	file, dir := sample(Manifest{Kind: Shard}, StoreName), t.TempDir()
	path := filepath.Join(dir, "kv.tar")
	save := func(size int, then func() error) error {
		_, err := Save(t.Context(), func(_ context.Context, send func([]byte) error) error {
			return errors.Join(send(file[:size]), then())
		}, path, false, silent)
		return err
	}
	check.Error(t, save(len(file), func() error { return errors.New("the server failed") }), "the server failed")
	check.Error(t, save(2000, func() error { return nil }), "cut short")
	check.Equal(t, filesIn(dir), nil)

	check.Error(t, save(len(file), func() error { return os.WriteFile(path, []byte("came between"), 0o600) }), "exists")
	check.Equal(t, string(check.Must(os.ReadFile(path))), "came between")
	check.OK(t, os.Remove(path))

	var meanwhile []string
	check.OK(t, save(len(file), func() error { meanwhile = filesIn(dir); return nil }))
	check.Equal(t, len(meanwhile) == 1 && strings.HasSuffix(meanwhile[0], ".draft"), true)
	check.Equal(t, filesIn(dir), []string{"kv.tar"})
	check.Equal(t, check.Must(os.ReadFile(path)), file)
}
