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
	errNotBackup = errors.New("it is not a LogPlayer backup")
	errTruncated = problem.Errorf("it is cut short").Fix(anotherCopy)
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

// A reader makes one pass over a backup, so it can read from a pipe. Nothing that it has read can be trusted until
// finish has succeeded.
type reader struct {
	source    *source
	archive   *tar.Reader
	manifest  *Manifest
	checksums []fileChecksum
}

type fileChecksum struct{ name, line string }

// open reads as far as the manifest.
func open(ctx context.Context, from io.Reader, progress Progress) (*reader, error) {
	decompressed, err := decompress(bufio.NewReaderSize(from, chunkBytes))
	if err != nil {
		return nil, err
	}
	r := &reader{source: &source{ctx: ctx, from: decompressed, progress: progress}}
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

// compressors maps the magic bytes of the formats that are not read here to their programs, for the error message.
var compressors = map[string]string{"\x28\xb5\x2f\xfd": "zstd", "\xfd7zXZ\x00": "xz", "BZh": "bzip2", "\x04\x22\x4d\x18": "lz4"}

// decompress returns the tar archive in a file that may be gzipped. It fails unless the archive starts as a backup
// does.
func decompress(file *bufio.Reader) (io.Reader, error) {
	if start, _ := file.Peek(2); string(start) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(file)
		if err != nil {
			return nil, explain(err)
		}
		file = bufio.NewReaderSize(unzipped, chunkBytes)
	}
	const first = manifestName + "\x00" // a tar file starts with its first name
	start, err := file.Peek(len(first))
	for magic, compressor := range compressors {
		if bytes.HasPrefix(start, []byte(magic)) {
			return nil, problem.Errorf("it is packed with %s", compressor).
				Fix("Unpack it on the way in: %s -dc FILE | logplayer restore - --data DIR", compressor)
		}
	}
	switch {
	case len(start) == 0 && errors.Is(err, io.EOF):
		return nil, problem.Errorf("it is empty").Fix("If it came through a pipe, the command before it failed")
	case !bytes.HasPrefix([]byte(first), start):
		return nil, fmt.Errorf("%w, which is a tar file that starts with %s", errNotBackup, manifestName)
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
	r.checksums = append(r.checksums, fileChecksum{name, sumLine(name, sum.Sum(nil))})
	return nil
}

// finish compares the checksums, and reads to the end.
func (r *reader) finish() error {
	files, size := r.checksums, 0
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
	const endMark = 1024 // the zero blocks that end an archive, which package tar does not require
	before := r.source.done
	switch header, err := r.archive.Next(); {
	case err == nil:
		return corrupt("it has the unexpected name %.100q after its checksums", header.Name)
	case !errors.Is(err, io.EOF):
		return explain(err)
	case r.source.done-before < endMark:
		return errTruncated
	}
	_, err := io.Copy(padding{}, r.source) // this also reaches gzip's own checksum
	return explain(err)
}

// padding accepts only the zeros that tapes and some programs add after an archive.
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
		return errTruncated
	case inflating, errors.Is(err, tar.ErrHeader), errors.Is(err, gzip.ErrHeader), errors.Is(err, gzip.ErrChecksum):
		return corrupt("%v", err)
	}
	return err
}

// A source reports the progress of a read, and stops it when its context ends.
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
