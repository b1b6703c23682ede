// Package deletion reads and writes the deletion vectors of Delta tables. A vector is the set of a data file's rows
// that no longer count, by their numbers in the file.
package deletion

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"path"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/google/uuid"
)

// A Descriptor says where a vector is. A nil one is that of a file with no deleted rows.
type Descriptor struct {
	StorageType string `json:"storageType"`
	PathOrData  string `json:"pathOrInlineDv"`
	Offset      int64  `json:"offset,omitzero"`
	Size        int64  `json:"sizeInBytes"`
	Cardinality int64  `json:"cardinality"`
}

// Columns is the type of a descriptor in a checkpoint.
const Columns = "struct<storageType:string, pathOrInlineDv:string, offset:integer, sizeInBytes:integer, cardinality:long>"

const (
	// FilePrefix begins the base name of each file of vectors.
	FilePrefix = "deletion_vector_"

	inTable, inline = "u", "i"
	fileVersion     = 1
	magic           = 1681511377
	encodedUUID     = 20
)

// ID tells the versions of one data file apart.
func (d *Descriptor) ID() string {
	if d == nil {
		return ""
	}
	return d.StorageType + d.PathOrData + "@" + strconv.FormatInt(d.Offset, 10)
}

// Rows returns how many are deleted.
func (d *Descriptor) Rows() int64 {
	if d == nil {
		return 0
	}
	return d.Cardinality
}

// File returns the path of the vector's file in its table, or "" if it has none there.
func (d *Descriptor) File() string {
	if d == nil || d.StorageType != inTable || len(d.PathOrData) < encodedUUID {
		return ""
	}
	cut := len(d.PathOrData) - encodedUUID
	id, err := decodeZ85(d.PathOrData[cut:])
	if err != nil {
		return ""
	}
	return path.Join(d.PathOrData[:cut], fileName(uuid.UUID(id)))
}

func fileName(id uuid.UUID) string { return FilePrefix + id.String() + ".bin" }

// Read returns the vector. It calls get for a range of a file in the table.
func (d *Descriptor) Read(get func(name string, offset, size int64) ([]byte, error)) (*roaring.Bitmap, error) {
	const maxBytes = 1 << 29 // a bit for each of the rows that a file can have
	switch {
	case d == nil:
		return roaring.New(), nil
	case d.StorageType == inline:
		data, err := decodeZ85(d.PathOrData)
		if err != nil {
			return nil, err
		}
		return d.decode(data)
	case d.File() == "" || d.Size < 0 || d.Size > maxBytes:
		return nil, fmt.Errorf("the deletion vector %.100q is malformed, or lies outside the table", d.PathOrData)
	}
	framed, err := get(d.File(), max(d.Offset, 1), 4+d.Size+4)
	if err != nil {
		return nil, err
	}
	data := framed[4 : 4+d.Size]
	if int64(binary.BigEndian.Uint32(framed)) != d.Size || binary.BigEndian.Uint32(framed[4+d.Size:]) != crc32.ChecksumIEEE(data) {
		return nil, fmt.Errorf("%s does not match its checksum", d.File())
	}
	return d.decode(data)
}

// A header comes before the bitmap. The format has a bitmap for each value of a row number's high 32 bits, and here
// those are always 0.
type header struct {
	Magic   uint32
	Bitmaps uint64
	High    uint32
}

func (d *Descriptor) decode(data []byte) (*roaring.Bitmap, error) {
	rows, r := roaring.New(), bytes.NewReader(data)
	if d.Cardinality == 0 {
		return rows, nil
	}
	var h header
	if binary.Read(r, binary.LittleEndian, &h) != nil || h != (header{magic, 1, 0}) {
		return nil, errors.New("a deletion vector is in a form that LogPlayer does not implement")
	}
	if _, err := rows.ReadFrom(r); err != nil || int64(rows.GetCardinality()) != d.Cardinality {
		return nil, errors.New("a deletion vector is damaged")
	}
	return rows, nil
}

// A File gathers vectors.
type File struct {
	id   uuid.UUID
	data bytes.Buffer
}

// NewFile returns a file with no vectors.
func NewFile(id uuid.UUID) *File {
	f := &File{id: id}
	f.data.WriteByte(fileVersion)
	return f
}

// Name returns the path that the descriptors expect the file to have.
func (f *File) Name() string { return fileName(f.id) }

// Bytes returns the file, or nil if it has no vectors.
func (f *File) Bytes() []byte {
	if f.data.Len() == 1 {
		return nil
	}
	return f.data.Bytes()
}

// Add adds a vector that is not empty. It may change how the bitmap is stored.
func (f *File) Add(rows *roaring.Bitmap) *Descriptor {
	rows.RunOptimize()
	offset, size := f.data.Len(), binary.Size(header{})+int(rows.GetSerializedSizeInBytes())
	// Writes to a buffer cannot fail.
	_ = binary.Write(&f.data, binary.BigEndian, uint32(size))
	_ = binary.Write(&f.data, binary.LittleEndian, header{magic, 1, 0})
	_, _ = rows.WriteTo(&f.data)
	_ = binary.Write(&f.data, binary.BigEndian, crc32.ChecksumIEEE(f.data.Bytes()[offset+4:]))
	return &Descriptor{inTable, encodeZ85(f.id[:]), int64(offset), int64(size), int64(rows.GetCardinality())}
}
