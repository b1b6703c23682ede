package formats

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
)

// An avroReader reads a container file a block at a time. The library parses the schema and unpacks the blocks, but
// does not decode them: it builds each record as Go values, and a few bytes of nested arrays can make those fill any memory.
type avroReader struct {
	input    *bufio.Reader
	maxBlock int64
	unpack   func(packed []byte, limit int64) ([]byte, error)
	marker   [16]byte
	root     *avroNode

	packed      bytes.Buffer
	block       avroData
	recordsLeft int64 // in the block
	row         int
	record      []byte
}

const maxAvroHeader = 2 * limit.Schema

func damagedAvro(cause error) error {
	if errors.Is(cause, ErrTooLarge) {
		return cause
	}
	return fmt.Errorf("cannot read it as Avro: %w", unexpected(cause))
}

func (r *Reader) openAvro(input io.Reader, options Options) error {
	a := &avroReader{input: bufio.NewReaderSize(input, 64<<10), maxBlock: int64(options.Memory / 4)}
	magic, err := a.input.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	} else if string(magic) != "Obj\x01" {
		return errors.New("it is not an Avro container file")
	}
	_, _ = a.input.Discard(len(magic))
	metadata, err := a.readHeader()
	if err != nil {
		return damagedAvro(err)
	}
	schema, err := avro.Parse(metadata["avro.schema"], avro.WithLaxNames(nil))
	if err != nil {
		return damagedAvro(fmt.Errorf("its schema: %w", err))
	}
	a.root, err = planAvro(schema.Root(), rootDestination(options.Columns))
	if err != nil {
		return err
	}
	a.unpack, err = r.avroCodec(cmp.Or(metadata["avro.codec"], "null"))
	r.Columns, r.next = a.root.typ.Fields, a.next
	return err
}

func (r *Reader) avroCodec(name string) (unpack func([]byte, int64) ([]byte, error), err error) {
	var codec ocf.Codec
	switch name {
	case "null":
		return func(packed []byte, _ int64) ([]byte, error) { return packed, nil }, nil
	case "bzip2":
		return unpackBzip2, nil
	case "deflate":
		codec = ocf.DeflateCodec(flate.DefaultCompression)
	case "snappy":
		codec = ocf.SnappyCodec()
	case "zstandard":
		codec, err = ocf.ZstdCodec(nil, nil)
	default:
		err = problem.Errorf("the Avro file is compressed with %.40q, which LogPlayer cannot read", name).
			Fix("Write it with deflate, snappy, zstandard or bzip2")
	}
	if err != nil {
		return nil, err
	}
	r.cleanup = append(r.cleanup, func() { _ = codec.Close() })
	return codec.(ocf.BoundedDecompressor).DecompressBounded, nil
}

func unpackBzip2(packed []byte, most int64) ([]byte, error) {
	block, err := io.ReadAll(io.LimitReader(bzip2.NewReader(bytes.NewReader(packed)), most+1))
	if int64(len(block)) > most {
		return nil, errBlockTooLarge(most)
	}
	return block, err
}

func errBlockTooLarge(most int64) error {
	return fmt.Errorf("a part of the Avro file is %w of %s", ErrTooLarge, limit.Size(int(most)))
}

func (a *avroReader) readHeader() (map[string]string, error) {
	metadata, room := map[string]string{}, int64(maxAvroHeader)
	for {
		count, err := binary.ReadVarint(a.input)
		if count < 0 && err == nil { // the entries' size follows
			count = -count
			_, err = binary.ReadVarint(a.input)
		}
		if err != nil {
			return nil, err
		}
		if count == 0 {
			_, err = io.ReadFull(a.input, a.marker[:])
			return metadata, err
		}
		for range count {
			var entry [2]string
			for i := range entry {
				if err := a.readBytes(maxAvroHeader); err != nil {
					return nil, err
				}
				entry[i], room = a.packed.String(), room-int64(a.packed.Len())-1
			}
			if room < 0 {
				return nil, errBlockTooLarge(maxAvroHeader)
			}
			metadata[entry[0]] = entry[1]
		}
	}
}

// readBytes reads a length, and as many bytes into packed.
func (a *avroReader) readBytes(most int64) error {
	size, err := binary.ReadVarint(a.input)
	switch {
	case err != nil:
		return err
	case size < 0:
		return errAvroValue
	case size > most:
		return errBlockTooLarge(most)
	}
	a.packed.Reset()
	_, err = io.CopyN(&a.packed, a.input, size)
	return err
}

func (a *avroReader) readBlock() (err error) {
	a.recordsLeft, err = binary.ReadVarint(a.input)
	if err == nil {
		err = a.readBytes(a.maxBlock)
	}
	var marker [16]byte
	if err == nil {
		_, err = io.ReadFull(a.input, marker[:])
	}
	if err != nil {
		return err
	}
	if marker != a.marker {
		return errors.New("a block does not end with the file's marker")
	}
	a.block.bytes, err = a.unpack(a.packed.Bytes(), a.maxBlock)
	const emptyRecords = 1 << 16 // a record of nulls takes no bytes, so a count alone could go on for ever
	if err == nil && (a.recordsLeft < 0 || a.recordsLeft > int64(len(a.block.bytes))+emptyRecords) {
		return fmt.Errorf("a block of %d bytes claims %d records", len(a.block.bytes), a.recordsLeft)
	}
	return err
}

func (a *avroReader) next() (record Record, err error) {
	a.row++
	record.Place = Place{Number: a.row, IsRow: true}
	for a.recordsLeft == 0 {
		if len(a.block.bytes) > 0 {
			return record, damagedAvro(errors.New("a block has more than its records"))
		}
		if _, err := a.input.Peek(1); err != nil {
			return record, err
		}
		if err := a.readBlock(); err != nil {
			return record, damagedAvro(err)
		}
	}
	a.recordsLeft--
	a.record = a.block.append(a.record[:0], a.root, 0)
	record.Value = a.record
	return record, a.block.err
}
