package archive

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/base/version"
)

// chunkBytes is the most that is sent, or read from a file, at once.
const chunkBytes = 256 << 10

// A Part is a file that goes into a backup. Copy must write exactly its size.
type Part struct {
	File
	Copy func(io.Writer) error
}

// Write sends a backup in pieces, which send must not keep. It fills in the manifest's format,
// time, release and files. The checksums go last, so what was sent before an error never passes
// for a backup.
func Write(m Manifest, parts []Part, send func([]byte) error) error {
	m.Format, m.Time, m.Release = format, time.Now().UTC().Truncate(time.Second), version.String()
	for _, p := range parts {
		m.Files = append(m.Files, p.File)
	}
	manifest, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(sender(send), chunkBytes)
	w := writer{archive: tar.NewWriter(buffered), time: m.Time}
	for _, p := range slices.Concat([]Part{InMemory(manifestName, append(manifest, '\n'))}, parts) {
		if err := w.add(p); err != nil {
			return err
		}
	}
	if err := w.add(InMemory(sumsName, w.sums)); err != nil {
		return err
	}
	if err := w.archive.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

// InMemory returns a part with the given content.
func InMemory(name string, content []byte) Part {
	return Part{File{name, int64(len(content))}, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}}
}

type writer struct {
	archive *tar.Writer
	time    time.Time
	sums    []byte
}

func (w *writer) add(p Part) error {
	if err := w.archive.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: p.Name, Size: p.Size, Mode: 0o600, ModTime: w.time}); err != nil {
		return err
	}
	sum := sha256.New()
	if err := p.Copy(io.MultiWriter(w.archive, sum)); err != nil {
		return err
	}
	w.sums = append(w.sums, sumLine(p.Name, sum.Sum(nil))...)
	return nil
}

// sumLine is a line as sha256sum prints it.
func sumLine(name string, sum []byte) string { return fmt.Sprintf("%x  %s\n", sum, name) }

type sender func([]byte) error

func (send sender) Write(b []byte) (n int, err error) {
	for piece := range slices.Chunk(b, chunkBytes) {
		if err := send(piece); err != nil {
			return n, err
		}
		n += len(piece)
	}
	return n, nil
}
