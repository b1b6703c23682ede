package parquetpage

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	apachethrift "github.com/apache/thrift/lib/go/thrift"
	"github.com/parquet-go/parquet-go/encoding/thrift"
)

// Magic begins and ends a file.
const Magic = "PAR1"

// FindFooter returns where a file's footer is. It calls read once, for the bytes that end the file.
func FindFooter(fileSize int64, read func(offset, size int64) ([]byte, error)) (offset, size int64, err error) {
	const magicBytes = int64(len(Magic))
	end := fileSize - 4 - magicBytes
	var tail []byte
	if end >= magicBytes {
		tail, err = read(end, fileSize-end)
		if err != nil {
			return 0, 0, err
		}
	}
	if !bytes.HasSuffix(tail, []byte(Magic)) {
		return 0, 0, errors.New("it is not a Parquet file, or it is cut short or encrypted")
	}
	size = int64(binary.LittleEndian.Uint32(tail))
	if size > end-magicBytes {
		return 0, 0, errors.New("the Parquet file is shorter than its footer")
	}
	return end - size, size, nil
}

// DecodeThrift decodes a struct from the front of data, and returns its size. Its strings point into data. The decoder
// allocates whatever a list claims and recurses to any depth, so Apache's reader, which does neither, walks over it first.
func DecodeThrift(data []byte, into any) (size int, err error) {
	rest := bytes.NewBuffer(data)
	walker := apachethrift.NewTCompactProtocolConf(&apachethrift.TMemoryBuffer{Buffer: rest}, nil)
	if err := walker.Skip(context.Background(), apachethrift.STRUCT); err != nil {
		return 0, err
	}
	size = len(data) - rest.Len()
	reader := new(thrift.CompactProtocol).NewReaderFromBytes(data[:size]).(thriftReader)
	return size, thrift.NewDecoder(shortLists{reader, size}).Decode(into)
}

// shortLists refuses a list with more items than any writer makes.
type shortLists struct {
	thriftReader
	size int
}

type thriftReader interface {
	thrift.Reader
	// Without Discard, the decoder loses its place when it skips a string.
	Discard(n int) (int, error)
}

func (r shortLists) ReadList() (thrift.List, error) {
	const most = 1 << 17
	list, err := r.thriftReader.ReadList()
	if err == nil && int(list.Size) > min(r.size, most) {
		err = fmt.Errorf("a list of %d items is over the limit of %d", list.Size, min(r.size, most))
	}
	return list, err
}
