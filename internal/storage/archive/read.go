package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/logplayer/logplayer/internal/base/problem"
)

const anotherCopy = "Use another copy, or an earlier backup"

var (
	errForeign = errors.New("it is not a LogPlayer backup")
	errCut     = problem.Errorf("it is cut short").Fix(anotherCopy)
)

func corrupt(format string, args ...any) error {
	return problem.Errorf("it is corrupt: %s", fmt.Sprintf(format, args...)).Fix("%s", anotherCopy)
}

// Progress is told how many bytes have been read, of about how many.
type Progress func(done, total uint64)

// Check reads a whole backup, which may be gzipped, and returns its manifest if all is sound.
func Check(ctx context.Context, from io.Reader, progress Progress) (*Manifest, error) {
	r, err := open(ctx, from, progress)
	if err != nil {
		return nil, err
	}
	for _, f := range r.manifest.Files {
		if err := r.copy(f, io.Discard); err != nil {
			return nil, err
		}
	}
	return r.manifest, r.finish()
}

// A reader goes through a backup once, so it can read a pipe. Nothing that it gives is known to
// be sound until finish has returned.
type reader struct {
	source   *source
	archive  *tar.Reader
	manifest *Manifest
	summed   []summed
}

type summed struct{ name, line string }

// open reads as far as the manifest.
func open(ctx context.Context, from io.Reader, progress Progress) (*reader, error) {
	unpacked, err := unpack(bufio.NewReaderSize(from, pieceBytes))
	if err != nil {
		return nil, err
	}
	r := &reader{source: &source{ctx: ctx, from: unpacked, progress: progress}}
	r.archive = tar.NewReader(r.source)
	header, err := r.archive.Next()
	if err != nil {
		return nil, explain(err)
	}
	if header.Size > maxManifest {
		return nil, corrupt("its manifest has %d bytes", header.Size)
	}
	var manifest bytes.Buffer
	if err := r.copyContent(manifestName, &manifest); err != nil {
		return nil, err
	}
	r.manifest, err = parseManifest(manifest.Bytes())
	if err != nil {
		return nil, err
	}
	r.source.total = r.manifest.Bytes()
	return r, nil
}

// packers are told by how their files start. Only gzip is read here.
var packers = map[string]string{"\x28\xb5\x2f\xfd": "zstd", "\xfd7zXZ\x00": "xz", "BZh": "bzip2", "\x04\x22\x4d\x18": "lz4"}

// unpack returns the archive in a file, if it starts as a backup does.
func unpack(file *bufio.Reader) (io.Reader, error) {
	if start, _ := file.Peek(2); string(start) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(file)
		if err != nil {
			return nil, explain(err)
		}
		file = bufio.NewReaderSize(unzipped, pieceBytes)
	}
	const first = manifestName + "\x00" // a tar file starts with its first name
	start, err := file.Peek(len(first))
	for magic, packer := range packers {
		if bytes.HasPrefix(start, []byte(magic)) {
			return nil, problem.Errorf("it is packed with %s", packer).
				Fix("Unpack it on the way in: %s -dc FILE | logplayer restore - --data DIR", packer)
		}
	}
	switch {
	case len(start) == 0 && errors.Is(err, io.EOF):
		return nil, problem.Errorf("it is empty").Fix("If it came through a pipe, the command before it failed")
	case !bytes.HasPrefix([]byte(first), start):
		return nil, fmt.Errorf("%w, which is a tar file that starts with %s", errForeign, manifestName)
	}
	return file, explain(err)
}

// copy reads the next file, which must be the given one.
func (r *reader) copy(f File, to io.Writer) error {
	header, err := r.archive.Next()
	switch {
	case err != nil:
		return explain(err)
	case header.Name != f.Name:
		return corrupt("it has the unexpected name %.100q where %s should be", header.Name, f.Name)
	case header.Typeflag != tar.TypeReg || header.Size != f.Size:
		return corrupt("%s is not a plain file of %d bytes", f.Name, f.Size)
	}
	return r.copyContent(f.Name, to)
}

func (r *reader) copyContent(name string, to io.Writer) error {
	sum := sha256.New()
	if _, err := io.Copy(io.MultiWriter(to, sum), r.archive); err != nil {
		return explain(err)
	}
	r.summed = append(r.summed, summed{name, sumLine(name, sum.Sum(nil))})
	return nil
}

// finish compares the checksums, and reads to the end.
func (r *reader) finish() error {
	files, size := r.summed, 0
	for _, f := range files {
		size += len(f.line)
	}
	var sums bytes.Buffer
	if err := r.copy(File{sumsName, int64(size)}, &sums); err != nil {
		return err
	}
	for _, f := range files {
		if string(sums.Next(len(f.line))) != f.line {
			return corrupt("%s does not match its checksum", f.name)
		}
	}
	const endMark = 1024 // which package tar does not insist on
	before := r.source.done
	switch header, err := r.archive.Next(); {
	case err == nil:
		return corrupt("it has the unexpected name %.100q after its checksums", header.Name)
	case !errors.Is(err, io.EOF):
		return explain(err)
	case r.source.done-before < endMark:
		return errCut
	}
	_, err := io.Copy(padding{}, r.source) // this also reaches gzip's own checksum
	return explain(err)
}

// padding takes the zeros with which tapes and some programs round off an archive.
type padding struct{}

func (padding) Write(b []byte) (int, error) {
	if slices.ContainsFunc(b, func(c byte) bool { return c != 0 }) {
		return 0, corrupt("more follows the end of the archive, as when two backups are written to one file")
	}
	return len(b), nil
}

// explain says what an error of tar or gzip means for a backup, and passes on any other.
func explain(err error) error {
	_, inflating := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errCut
	case inflating, errors.Is(err, tar.ErrHeader), errors.Is(err, gzip.ErrHeader), errors.Is(err, gzip.ErrChecksum):
		return corrupt("%v", err)
	}
	return err
}

// A source counts what is read from it, and ends with its context.
type source struct {
	ctx         context.Context
	from        io.Reader
	progress    Progress
	done, total uint64 // total is 0 before the manifest
}

func (s *source) Read(b []byte) (int, error) {
	if s.ctx.Err() != nil {
		return 0, context.Cause(s.ctx)
	}
	n, err := s.from.Read(b)
	s.done += uint64(n)
	if s.total > 0 {
		s.progress(min(s.done, s.total), s.total)
	}
	return n, err
}
