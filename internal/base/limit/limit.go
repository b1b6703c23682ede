// Package limit states the sizes past which input is refused.
package limit

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// Limits in bytes.
const (
	Entry      = 16 << 20 // the encoded mutations of one transaction
	Key        = 16 << 10
	Name       = 255 // of a table, log, producer, target or hold
	Checkpoint = 64 << 10
	Schema     = 512 << 10
	DefaultLog = 10 << 30 // unless log.max_bytes says otherwise
)

// Nesting is the deepest JSON that the command line takes.
const Nesting = 1000

// Size writes a number of bytes for people.
func Size[T int | int64](bytes T) string {
	return strings.Replace(humanize.IBytes(uint64(bytes)), ".0 ", " ", 1)
}

// CheckName reports whether a log, producer, target or hold may have this name.
func CheckName(kind, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("the %s has no name", kind)
	case len(name) > Name:
		return fmt.Errorf("the %s name has %d bytes, over the limit of %d", kind, len(name), Name)
	case !utf8.ValidString(name):
		return fmt.Errorf("the %s name %q is not UTF-8", kind, name)
	}
	return nil
}

// CheckCheckpoint reports whether a producer may attach this checkpoint.
func CheckCheckpoint(checkpoint []byte) error {
	if len(checkpoint) > Checkpoint {
		return fmt.Errorf("the checkpoint has %d bytes, over the limit of %s", len(checkpoint), Size(Checkpoint))
	}
	return nil
}

// Schemas bounds all of a log's schemas together, since each segment starts with them.
const Schemas = 256 << 20
