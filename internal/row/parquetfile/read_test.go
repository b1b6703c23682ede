package parquetfile

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func scanAll(data []byte) (values []string, err error) {
	err = Scan(data, func(path []string) Visitor {
		name := strings.Join(path, ".")
		return func(row, item int, value any) { values = append(values, fmt.Sprint(name, row, item, value)) }
	})
	return values, err
}

// rewrites returns the file as Arrow writes it with each codec, page version and family of encodings.
func rewrites(t *testing.T, data []byte) map[string][]byte {
	table := check.Must(pqarrow.ReadTable(t.Context(), bytes.NewReader(data), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator))
	encodings := map[string][]parquet.WriterProperty{
		"dictionary": nil,
		"plain":      {parquet.WithDictionaryDefault(false)},
		"delta": {
			parquet.WithDictionaryDefault(false),
			parquet.WithEncodingFor("flag", parquet.Encodings.RLE),
			parquet.WithEncodingFor("few", parquet.Encodings.DeltaBinaryPacked),
			parquet.WithEncodingFor("late", parquet.Encodings.DeltaBinaryPacked),
			parquet.WithEncodingFor("word", parquet.Encodings.DeltaLengthByteArray),
			parquet.WithEncodingFor("text", parquet.Encodings.DeltaByteArray),
			parquet.WithEncodingFor("id", parquet.Encodings.ByteStreamSplit),
			parquet.WithEncodingFor("ratio", parquet.Encodings.ByteStreamSplit),
		},
	}
	codecs := compress.Codecs
	files := map[string][]byte{}
	for _, codec := range []compress.Compression{codecs.Uncompressed, codecs.Snappy, codecs.Gzip, codecs.Brotli, codecs.Zstd, codecs.Lz4Raw} {
		for _, version := range []parquet.DataPageVersion{parquet.DataPageV1, parquet.DataPageV2} {
			for name, options := range encodings {
				options = append(slices.Clip(options), parquet.WithCompression(codec), parquet.WithDataPageVersion(version))
				var out bytes.Buffer
				check.OK(t, pqarrow.WriteTable(table, &out, 300, parquet.NewWriterProperties(options...), pqarrow.DefaultWriterProps()))
				files[fmt.Sprint(codec, " ", version, " ", name)] = out.Bytes()
			}
		}
	}
	return files
}

func TestEveryCodecAndEncodingIsRead(t *testing.T) {
	batch, rows := fill(t, 301)
	ours := check.Must(new(Writer).Write(batch, batch.Columns, nil)).Data
	want := check.Must(scanAll(ours))
	for name, data := range rewrites(t, ours) {
		t.Run(name, func(t *testing.T) {
			check.Equal(t, check.Must(scanAll(data)), want)
			readBack(t, check.Must(Merge([][]byte{data})), rows)
		})
	}
}

// Tables still have files whose footers and page headers were encoded by Arrow's library.
func TestAFileOfAnEarlierReleaseIsMerged(t *testing.T) {
	old := check.Must(os.ReadFile("testdata/arrow-footer.parquet"))
	batch, want := fill(t, 40)
	f := check.Must(new(Writer).Write(batch, batch.Columns, nil))
	readBack(t, check.Must(Merge([][]byte{old, f.Data})), slices.Concat(want, want))
	before := check.Must(file.NewParquetReader(bytes.NewReader(old))).MetaData()
	after := check.Must(file.NewParquetReader(bytes.NewReader(f.Data))).MetaData()
	check.Equal(t, after.Schema.Equals(before.Schema), true)
	for i, c := range after.Schema.Columns() {
		if c.MaxRepetitionLevel() == 0 {
			got, want := after.RowGroups[0].Columns[i].MetaData.Statistics, before.RowGroups[0].Columns[i].MetaData.Statistics
			check.Equal(t, []any{got.MinValue, got.MaxValue, *got.NullCount}, []any{want.MinValue, want.MaxValue, *want.NullCount})
		}
	}
}

// Pages need not have checksums, so some damage goes unnoticed. None may crash or hang the process.
func TestDamagedFilesDoNotCrash(t *testing.T) {
	batch, _ := fill(t, 20)
	ours := check.Must(new(Writer).Write(batch, batch.Columns, nil)).Data
	files := rewrites(t, ours)
	files["ours"] = ours
	for name, data := range files {
		step := 97
		if name == "ours" || strings.HasPrefix(name, "UNCOMPRESSED") {
			step = 7
		}
		for at := 0; at < len(data); at += step {
			if _, err := scanAll(data[:at]); err == nil {
				t.Fatalf("%s: the first %d bytes were read as a file", name, at)
			}
			for _, junk := range [][]byte{{data[at] ^ 0x10}, {0xfc, 0xff, 0xff, 0xff, 0x07}, {0xff, 0xff, 0xff, 0xff, 0x07}} {
				damaged := slices.Clone(data)
				copy(damaged[at:], junk)
				_ = Scan(damaged, func([]string) Visitor { return func(int, int, any) {} })
			}
		}
	}
}
