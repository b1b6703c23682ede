package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/ingest/formats"
)

// A batch is what a producer sends to one partition in one request.
type batch struct{ kmsg.RecordBatch }

const (
	// The offsets of a batch's format, and of what its checksum covers.
	magicAt, checkedFrom = 16, 21

	codecBits        = 0x07
	transactionBits  = 0x30
	maxRecordHeaders = 10_000
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	errOldFormat = problem.Errorf("its records are in a format from before Kafka 0.11").Fix("Use a newer client, or set its version to 0.11 or later")
	errDamaged   = refuse(kerr.InvalidRecord, "the batch is malformed")
	errTooLarge  = refuse(kerr.MessageTooLarge, "the batch is over the limit of %s, unpacked or as records in the log", limit.Size(limit.Entry))
)

func readBatch(b []byte) (parsed batch, err error) {
	switch {
	case len(b) > magicAt && b[magicAt] < 2:
		return parsed, refusal{code: kerr.UnsupportedVersion, error: errOldFormat}
	case parsed.ReadFrom(b) != nil || parsed.Magic != 2 || int(parsed.Length) != len(b)-12:
		return parsed, errDamaged
	case crc32.Checksum(b[checkedFrom:], castagnoli) != uint32(parsed.CRC):
		return parsed, errors.New("a batch does not match its checksum") // another try may arrive whole
	case parsed.Attributes&transactionBits != 0:
		return parsed, refusal{code: kerr.InvalidRequest, error: errTransaction}
	case parsed.NumRecords <= 0 || parsed.isIdempotent() && (parsed.FirstSequence < 0 || parsed.ProducerEpoch < 0):
		return parsed, errDamaged
	}
	return parsed, nil
}

func (b *batch) isIdempotent() bool { return b.ProducerID >= 0 }
func (b *batch) isCompressed() bool { return b.Attributes&codecBits != 0 }
func (b *batch) first() place       { return place{b.ProducerEpoch, b.FirstSequence} }

var codecs = [...]formats.Compression{1: "gzip", 2: "snappy", 3: "lz4", 4: "zstd"}

// unpack returns the plain bytes of the records.
func (b *batch) unpack() (plain []byte, err error) {
	switch codec := int(b.Attributes & codecBits); {
	case codec == 0:
		return b.Records, nil
	case codec >= len(codecs):
		return nil, refuse(kerr.UnsupportedCompressionType, "the batch has the unknown compression %d", codec)
	case codecs[codec] == "snappy":
		plain, err = unpackSnappy(b.Records)
	default:
		plain, err = unpackStream(b.Records, codecs[codec])
	}
	if len(plain) > limit.Entry || errors.Is(err, xerial.ErrDstTooSmall) {
		return nil, errTooLarge
	} else if err != nil {
		return nil, refusal{code: kerr.InvalidRecord, error: fmt.Errorf("cannot unpack the batch: %w", err)}
	}
	return plain, nil
}

func unpackSnappy(packed []byte) (plain []byte, err error) {
	for size := 4*len(packed) + 64; ; size *= 4 {
		plain, err = xerial.DecodeCapped(make([]byte, 0, min(size, limit.Entry)), packed)
		if !errors.Is(err, xerial.ErrDstTooSmall) || size >= limit.Entry {
			return plain, err
		}
	}
}

func unpackStream(packed []byte, compression formats.Compression) ([]byte, error) {
	stream, release, err := compression.Decompress(bytes.NewReader(packed), 4*limit.Entry)
	if err != nil {
		return nil, err
	}
	defer release()
	plain := bytes.NewBuffer(make([]byte, 0, min(4*len(packed), limit.Entry)))
	_, err = plain.ReadFrom(io.LimitReader(stream, limit.Entry+1))
	return plain.Bytes(), err
}

// readRecord reads the next record into one whose headers it reuses. Its bytes are those of the reader.
func (b *batch) readRecord(records *kbin.Reader, into *kgo.Record) error {
	r := kbin.Reader{Src: records.VarintBytes()}
	r.Int8() // unused attributes
	into.Timestamp = time.UnixMilli(b.FirstTimestamp + r.Varlong())
	r.Varint() // its offset
	into.Key, into.Value, into.Headers = r.VarintBytes(), r.VarintBytes(), into.Headers[:0]
	headers := r.Varint()
	if headers > maxRecordHeaders {
		return refuse(kerr.InvalidRecord, "a record has %d headers, over the limit of %d", headers, maxRecordHeaders)
	}
	for ; headers > 0 && r.Ok(); headers-- {
		into.Headers = append(into.Headers, kgo.RecordHeader{Key: r.UnsafeVarintString(), Value: r.VarintBytes()})
	}
	if !r.Ok() || len(r.Src) > 0 {
		return errDamaged
	}
	return nil
}
