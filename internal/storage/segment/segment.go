// Package segment reads and writes the files of the embedded log. docs/log-format.md lays them out.
package segment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// Version is the format that this release writes.
const Version = 1

var (
	order      = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Name returns the file name of a segment.
func Name(number uint64) string { return fmt.Sprintf("%012d.wal", number) }

// ParseName returns the number of the segment with that file name, if it is one.
func ParseName(name string) (number uint64, ok bool) {
	number, err := strconv.ParseUint(strings.TrimSuffix(name, ".wal"), 10, 64)
	return number, err == nil && Name(number) == name
}

// Damage is a place where a file does not hold what was written.
type Damage struct {
	Path   string
	Offset int64
	Cause  string
}

func (d *Damage) Error() string {
	return fmt.Sprintf("the log is damaged: %s, offset %d: %s", d.Path, d.Offset, d.Cause)
}

// Missing returns the Damage for a file that does not exist.
func Missing(path string) error { return &Damage{Path: path, Cause: "the file is missing"} }

// A Header starts each segment.
type Header struct {
	LogID  uint64
	Number uint64
	// Salt is random and goes into each group's checksum, so that no value that a user appends
	// can pass for a group.
	Salt uint32
}

// HeaderSize is the offset of a segment's first group.
const HeaderSize = 32

const headerMagic = "LPSEGM"

// Bytes returns the header as it is stored.
func (h Header) Bytes() []byte { return encodeRecord(headerMagic, h) }

// ReadHeader reads the header of a segment.
func ReadHeader(file io.ReaderAt, path string) (Header, error) {
	return readRecord[Header](file, path, headerMagic)
}

// HeadName is the file that holds the Head.
const HeadName = "head"

// The Head says which segments must exist, so that a missing or shortened one is noticed. It
// fits one sector and is overwritten in place.
type Head struct {
	LogID       uint64
	First, Last uint64 // segment numbers
	Durable     int64  // the last segment was durable at least this far
}

const headMagic = "LPHEAD"

// Bytes returns the head as it is stored.
func (h Head) Bytes() []byte { return encodeRecord(headMagic, h) }

// ReadHead reads the head file.
func ReadHead(file io.ReaderAt, path string) (Head, error) {
	return readRecord[Head](file, path, headMagic)
}

// encodeRecord puts a magic string and the version before a fixed-size record, and a checksum after it.
func encodeRecord(magic string, record any) []byte {
	b := appendFixed(order.AppendUint16([]byte(magic), Version), record)
	return order.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func readRecord[T any](file io.ReaderAt, path, magic string) (record T, err error) {
	const prefix = 8
	b := make([]byte, prefix+binary.Size(record)+4)
	_, err = file.ReadAt(b, 0)
	if errors.Is(err, io.EOF) {
		return record, &Damage{path, 0, "the file is cut short"}
	} else if err != nil {
		return record, err
	}
	body, sum := b[:len(b)-4], order.Uint32(b[len(b)-4:])
	if string(b[:len(magic)]) != magic {
		return record, &Damage{path, 0, "the file does not start as LogPlayer's do"}
	}
	// The checksum is computed as if the version were ours. If it then matches, a different version is damage
	// and not a newer format.
	version := order.Uint16(b[len(magic):])
	order.PutUint16(b[len(magic):], Version)
	switch intact := crc32.Checksum(body, castagnoli) == sum; {
	case version != Version && !intact:
		return record, problem.Errorf("%s has format %d, and this release reads format %d", path, version, Version).
			Fix("Use the release that wrote it")
	case version != Version || !intact:
		return record, &Damage{path, 0, "the header's checksum does not match"}
	}
	_, err = binary.Decode(body[prefix:], order, &record)
	return record, err
}

func appendFixed(b []byte, record any) []byte {
	b, err := binary.Append(b, order, record)
	if err != nil {
		panic(err) // only for a type whose size is not fixed
	}
	return b
}

// Newest returns the highest segment number among the files, or 0.
func Newest(files map[string]int64) (newest uint64) {
	for name := range files {
		if number, ok := ParseName(name); ok {
			newest = max(newest, number)
		}
	}
	return newest
}
