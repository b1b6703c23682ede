package deletion

import (
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/google/uuid"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// The values are those of the example in Delta's protocol.
func TestAFileIsNamedAsTheProtocolSays(t *testing.T) {
	const id = "d2c639aa-8816-431a-aaf6-d3fe2512ff61"
	check.Equal(t, (&Descriptor{StorageType: "u", PathOrData: "ab^-aqEH.-t@S}K{vb[*k^"}).File(), "ab/deletion_vector_"+id+".bin")
	check.Equal(t, NewFile(uuid.MustParse(id)).Add(roaring.BitmapOf(1)).PathOrData, "^-aqEH.-t@S}K{vb[*k^")
}

func TestVectorsComeBackUnlessTheyAreDamaged(t *testing.T) {
	f, dense := NewFile(uuid.New()), roaring.New()
	dense.AddRange(5, 200_000)
	get := func(name string, offset, size int64) ([]byte, error) {
		check.Equal(t, name, f.Name())
		return f.Bytes()[offset:][:size], nil
	}
	for _, rows := range []*roaring.Bitmap{roaring.BitmapOf(3, 4, 70_000), dense} {
		d := f.Add(rows)
		check.Equal(t, check.Must(d.Read(get)).ToArray(), rows.ToArray())

		padded := slices.Concat(f.Bytes()[d.Offset+4:][:d.Size], make([]byte, 3))
		inlined := &Descriptor{StorageType: "i", PathOrData: encodeZ85(padded[:len(padded)/4*4]), Size: d.Size, Cardinality: d.Cardinality}
		check.Equal(t, check.Must(inlined.Read(nil)).ToArray(), rows.ToArray())

		f.Bytes()[d.Offset+20]++
		_, err := d.Read(get)
		check.Error(t, err, "checksum")
	}
	_, err := (&Descriptor{StorageType: "p", PathOrData: "file:///elsewhere"}).Read(get)
	check.Error(t, err, "outside the table")
}
