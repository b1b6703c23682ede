// Package bucket keeps whole files under names, in a folder or in S3. It offers what a Delta table
// needs: a write that is atomic, durable, and refused if the name is taken.
package bucket

import (
	"context"
	"time"
)

// A Bucket has names with "/" between their parts. A name that is missing gives fs.ErrNotExist.
// Its methods may be called from any goroutine, and keep no data that they are given.
type Bucket interface {
	Get(ctx context.Context, name string) ([]byte, error)
	Stat(ctx context.Context, name string) (File, error)
	// List returns the files directly in a folder ("" or "a/b") whose base names start with the
	// prefix and sort after `after`, in order. A folder that is missing has none.
	List(ctx context.Context, folder, prefix, after string) ([]File, error)

	// Create returns fs.ErrExist if the name is taken, which may be by an earlier try of this very
	// call. Nobody ever sees part of the file. After any other error, it may be there or not.
	Create(ctx context.Context, name string, data []byte) error
	// Replace is Create for a name that may be taken.
	Replace(ctx context.Context, name string, data []byte) error
	// Delete succeeds if the name is missing too.
	Delete(ctx context.Context, name string) error

	// Settle makes durable what can be seen in a folder, in case its writer died before doing so.
	Settle(ctx context.Context, folder string) error
	// Tidy removes what writers that died have left in a folder under no name of their caller's.
	Tidy(ctx context.Context, folder string) error
}

// A File compares equal to itself as Stat gives it, until it is replaced.
type File struct {
	Name     string // without its folder
	Size     int64
	Modified time.Time
	tag      string
}
