package formats_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/logplayer/logplayer/internal/ingest/formats"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// read returns each record's JSON, or for a malformed one its place, cause and text.
func read(input io.Reader, format formats.Format, options formats.Options) (all []string, err error) {
	records, err := formats.Open(input, format, options)
	if err != nil {
		return nil, err
	}
	defer records.Close()
	for {
		switch record, err := records.Next(); {
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			return all, record.Place.Wrap(err)
		case record.Malformed != nil:
			all = append(all, record.Place.Wrap(record.Malformed).Error()+" <"+string(record.Value)+">")
		default:
			all = append(all, string(record.Value))
		}
	}
}

func into(columns string) formats.Options {
	return formats.Options{Columns: check.Must(column.ParseList(columns))}
}

func sample(name string) []byte { return check.Must(os.ReadFile("testdata/" + name)) }

// refusedCheaply expects an error from reading that allocates little more than it may hold.
func refusedCheaply(t *testing.T, data []byte, format formats.Format, cause string) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := read(bytes.NewReader(data), format, formats.Options{Memory: 64 << 20})
	runtime.ReadMemStats(&after)
	check.Error(t, err, cause)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 128<<20 {
		t.Errorf("it allocated %d MiB", allocated>>20)
	}
}

func TestNames(t *testing.T) {
	for names, want := range map[[2]string]string{
		{"a.b/events.JSONL.GZ"}: "json gzip", {"x.csv.zst"}: "csv zstd", {"part-0.snappy.parquet"}: "parquet ", {"app.log"}: "json ",
		{"-"}: "json ", {"-", "tsv.bz2"}: "tsv bzip2", {"x.txt.gz", "csv"}: "csv gzip", {"x.csv", "avro"}: "avro ",
	} {
		format, compression, err := formats.OfFile(names[0], names[1])
		check.OK(t, err)
		check.Equal(t, string(format)+" "+string(compression), want)
	}
	_, _, err := formats.OfFile("x", "xlsx")
	check.Error(t, err, `"xlsx" is not a format`)
	_, _, err = formats.OfFile("sales.XLSX", "")
	check.Error(t, err, "sales.XLSX is a .xlsx file", "Save it as CSV")
	_, _, err = formats.OfFile("sales.csv.xz", "")
	check.Error(t, err, "Unpack it first")
	check.Equal(t, formats.OfContentType("Text/CSV; charset=utf-8"), formats.CSV)
	check.Equal(t, formats.OfContentType("application/x-www-form-urlencoded"), formats.JSON)
}

func TestCompressionsUnpackAndNoticeACut(t *testing.T) {
	text := strings.Repeat(`{"a":1}`+"\n", 1000)
	for name, pack := range map[string]func(io.Writer) io.WriteCloser{
		"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		"zstd":    func(w io.Writer) io.WriteCloser { return check.Must(zstd.NewWriter(w)) },
		"br":      func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) },
		"lz4":     func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) },
	} {
		var packed bytes.Buffer
		w := pack(&packed)
		check.Must(io.WriteString(w, text))
		check.OK(t, w.Close())
		for size := 1; size <= packed.Len(); size++ {
			var records []string
			plain, release, err := check.Must(formats.OfContentEncoding(name)).Decompress(bytes.NewReader(packed.Bytes()[:size]), 0)
			if err == nil {
				records, err = read(plain, formats.JSON, formats.Options{})
				release()
			}
			if size == packed.Len() && err != nil || err == nil && len(records) != 1000 {
				t.Errorf("%s, %d of %d bytes: %d records and %v", name, size, packed.Len(), len(records), err)
			}
		}
	}
}

// Whatever the input, a record is a JSON object, and malformed text is not one.
func FuzzRead(f *testing.F) {
	all := []formats.Format{formats.JSON, formats.CSV, formats.Parquet, formats.Avro}
	f.Add(uint8(0), []byte("[{\"a\":1},\n{\n \"b\": [\n}\n{}{"))
	f.Add(uint8(1), []byte("sep=;\ntitle\nid;price;at;tags\n1;\"1.234,5\";31/01/2024 1:02 PM;[]\n\"2\n"))
	f.Add(uint8(2), sample("types.parquet"))
	f.Add(uint8(2), sample("types-v2.parquet"))
	f.Add(uint8(3), sample("types-null.avro"))
	columns := into("id:long,price:double,at:timestamp,tags:array<string>").Columns
	f.Fuzz(func(t *testing.T, choice uint8, data []byte) {
		options := formats.Options{Memory: 16 << 20, ByAppearance: choice&8 != 0, IsStream: choice&16 != 0}
		if choice&4 == 0 {
			options.Columns = columns
		}
		records, err := formats.Open(bytes.NewReader(data), all[choice%4], options)
		if err != nil {
			return
		}
		defer records.Close()
		for range 1000 {
			record, err := records.Next()
			if err != nil {
				return
			}
			value := jsontext.Value(record.Value)
			isObject := value.Kind() == '{' && value.IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
			if record.Malformed == nil && !isObject {
				t.Fatalf("%q is no JSON object", value)
			}
		}
	})
}
