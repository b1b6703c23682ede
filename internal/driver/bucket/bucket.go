// Package bucket stores whole files by name, in a local folder or in S3. It offers what a Delta table needs from
// either: a write that is atomic and durable, and that fails if the name is taken.
package bucket

import (
	"context"
	"time"
)

// A Bucket holds files whose names have "/" between their parts. A missing name gives fs.ErrNotExist. Its methods
// are safe for concurrent use, and do not keep the data that they are given.
type Bucket interface {
	Get(ctx context.Context, name string) ([]byte, error)
	// GetRange returns exactly size bytes from an offset.
	GetRange(ctx context.Context, name string, offset, size int64) ([]byte, error)
	Stat(ctx context.Context, name string) (File, error)
	// List returns the files directly in a folder ("" or "a/b") whose base names start with the
	// prefix and sort after `after`, in order. A folder that is missing has none.
	List(ctx context.Context, folder, prefix, after string) ([]File, error)

	// Create returns fs.ErrExist if the name is taken, possibly by an earlier attempt within the same call. No reader
	// ever sees part of the file. After any other error, the file may or may not exist.
	Create(ctx context.Context, name string, data []byte) error
	// Replace is like Create, but overwrites a file that exists.
	Replace(ctx context.Context, name string, data []byte) error
	// Delete also succeeds if the name is missing.
	Delete(ctx context.Context, name string) error

	// Sync makes the files that are visible in a folder durable, in case their writer died before doing so.
	Sync(ctx context.Context, folder string) error
	// RemoveTempFiles removes the temporary files that crashed writers have left in a folder.
	RemoveTempFiles(ctx context.Context, folder string) error
}

// A File describes a stored file. Stat returns equal values for a name until its file is replaced.
type File struct {
	Name     string // without its folder
	Size     int64
	Modified time.Time
	tag      string
}
