package files

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/logplayer/logplayer/internal/ingest/formats"
)

// Input is files to read in order. The name "-" is standard input.
type Input struct {
	// Size is the bytes of all files, or 0 if that is unknown. Done counts those read.
	Size uint64
	Done atomic.Uint64

	files []inputFile
}

type inputFile struct {
	path        string
	format      formats.Format
	compression formats.Compression
	// isStream means that it can be read only once, and that a read may wait.
	isStream bool
}

const standardInput = "-"

func (f inputFile) String() string {
	if f.path == standardInput {
		return "standard input"
	}
	return f.path
}

// NewInput checks that all the files exist, so that a mistyped name appends nothing. The format may be empty.
func NewInput(paths []string, format string) (*Input, error) {
	if len(paths) == 0 {
		paths = []string{standardInput}
	}
	in, isSizeKnown := new(Input), true
	for _, path := range paths {
		info, err := os.Stdin.Stat()
		if path != standardInput {
			info, err = os.Stat(path)
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
		case info.IsDir():
			return nil, fmt.Errorf("cannot read %s: it is a folder", path)
		}
		f := inputFile{path: path, isStream: !info.Mode().IsRegular()}
		f.format, f.compression, err = formats.OfFile(path, format)
		if err != nil {
			return nil, err
		}
		in.files, in.Size = append(in.files, f), in.Size+uint64(info.Size())
		isSizeKnown = isSizeKnown && !f.isStream
	}
	if !isSizeKnown {
		in.Size = 0
	}
	return in, nil
}

// NeedsTable returns the first file whose format can hold only bare records, or "".
func (in *Input) NeedsTable() string {
	for _, f := range in.files {
		if f.format != formats.JSON {
			return f.String()
		}
	}
	return ""
}

// A countedFile counts what is read from it.
type countedFile struct {
	file *os.File
	done *atomic.Uint64
	// beforeRead, if set, is called before each read that may wait.
	beforeRead func() error
}

func (f countedFile) Read(b []byte) (int, error) {
	if f.beforeRead != nil {
		if err := f.beforeRead(); err != nil {
			return 0, err
		}
	}
	n, err := f.file.Read(b)
	f.done.Add(uint64(n))
	return n, err
}

func (f countedFile) ReadAt(b []byte, offset int64) (int, error) {
	n, err := f.file.ReadAt(b, offset)
	f.done.Add(uint64(n))
	return n, err
}

func (f countedFile) Seek(offset int64, whence int) (int64, error) {
	return f.file.Seek(offset, whence)
}
