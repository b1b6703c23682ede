package formats_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/logplayer/logplayer/internal/ingest/formats"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func declared(data []byte, format formats.Format) string {
	records := check.Must(formats.Open(bytes.NewReader(data), format, formats.Options{}))
	defer records.Close()
	return column.Format(records.Columns)
}

func TestParquetValues(t *testing.T) {
	want := []string{
		`{"i8":-128,"i64":-9223372036854775808,"u32":4294967295,"u64":18446744073709551615,"f32":0.1,"f64":"NaN","ok":true,"cents":-0.05,` +
			`"wide":-9999999999999999999999999999999999999999.5,"text":"Zü\"rich","raw":"/wA=","id":"00000000-0000-0000-0000-000000000001",` +
			`"day":"0001-01-01","clock":"23:59:59.000001","at":"1969-12-31T23:59:59.999Z","local":"2024-03-05T10:11:12.123456789",` +
			`"items":[{"n":1,"tags":["a",null]},null,{"n":null,"tags":[]}],"counts":{"1":[2,3],"-4":null}}`,
		`{"i8":1,"i64":9223372036854775807,"u32":0,"u64":0,"f32":"-Infinity","f64":1e-320,"ok":false,"cents":1234567.89,"wide":0.0,"text":"",` +
			`"raw":"","id":null,"day":"1969-12-31","clock":"00:00:00","at":"2024-03-05T10:11:12.123Z","local":"1969-12-31T23:59:59.999999999",` +
			`"items":[],"counts":{}}`,
		`{"i8":null,"i64":null,"u32":null,"u64":null,"f32":null,"f64":null,"ok":null,"cents":null,"wide":null,"text":null,"raw":null,"id":null,` +
			`"day":null,"clock":null,"at":null,"local":null,"items":null,"counts":null}`,
	}
	for _, name := range []string{"types.parquet", "types-v2.parquet"} {
		check.Equal(t, check.Must(read(bytes.NewReader(sample(name)), formats.Parquet, formats.Options{})), want)
		check.Equal(t, declared(sample(name), formats.Parquet), "i8:byte,i64:long,u32:long,u64:decimal(20,0),f32:float,f64:double,ok:boolean,"+
			"cents:decimal(9,2),wide:string,text:string,raw:binary,id:string,day:date,clock:string,at:timestamp,local:timestamp_ntz,"+
			"items:array<struct<n:integer,tags:array<string>>>,counts:map<integer,array<long>>")
	}
	pipe := iotest.HalfReader(bytes.NewReader(sample("types.parquet")))
	check.Equal(t, check.Must(read(pipe, formats.Parquet, formats.Options{})), want)
}

func TestTheColumnDecidesWhereParquetLeavesAChoice(t *testing.T) {
	rows := check.Must(read(bytes.NewReader(sample("int96.parquet")), formats.Parquet, into("local:timestamp_ntz")))
	check.Equal(t, rows[:2], []string{
		`{"at":"1969-12-31T23:59:59.999Z","local":"2024-03-05T10:11:12.123456789"}`,
		`{"at":"2024-03-05T10:11:12.123Z","local":"1969-12-31T23:59:59.999999999"}`,
	})
	rows = check.Must(read(bytes.NewReader(sample("types.parquet")), formats.Parquet, into("f32:double,cents:string,id:binary")))
	check.Contains(t, rows[0], `"f32":0.10000000149011612,`, `"cents":"-0.05",`, `"id":"AAAAAAAAAAAAAAAAAAAAAQ==",`)
	_, err := read(bytes.NewReader(sample("types.parquet")), formats.Parquet, into("raw:string"))
	check.Error(t, err, `row 1: column "raw": the text "\xff\x00" is not UTF-8`)
}

func TestDamagedAndOversizedParquet(t *testing.T) {
	withFooter := func(footer []byte) []byte {
		return slices.Concat([]byte("PAR1"), footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte("PAR1"))
	}
	good := sample("types.parquet")
	refusedCheaply(t, good[:len(good)-1], formats.Parquet, "cut short")
	refusedCheaply(t, bytes.Replace(good, []byte("rich"), []byte("poor"), 1), formats.Parquet, `column "text": a page does not match its checksum`)
	refusedCheaply(t, withFooter([]byte("\x29\xfc\xff\xff\xff\xff\x07")), formats.Parquet, "its footer") // a list of two billion
	refusedCheaply(t, withFooter(bytes.Repeat([]byte{0x19}, 1<<20)), formats.Parquet, "its footer")      // lists in lists
	refusedCheaply(t, withFooter(make([]byte, 3<<20)), formats.Parquet, "footer is over the limit of 2 MiB")
	refusedCheaply(t, sample("long-list.parquet"), formats.Parquet, "row 1: the record is over the limit of 16 MiB")
	refusedCheaply(t, sample("large-page.parquet"), formats.Parquet, "over the limit of 64 MiB")
	_, err := read(bytes.NewReader(good), formats.Parquet, formats.Options{MaxPageBytes: 1024})
	check.Error(t, err, "pages are together over the limit of 1 KiB")
}

func TestAvroValues(t *testing.T) {
	const shared = `"ratio":0.1,"score":"-Infinity","ok":true,"raw":"/wA=","price":-123456789012345678.05,"day":"1969-12-31","clock":"00:00:00.001",` +
		`"at":"1969-12-31T23:59:59.999999Z","local":"2024-03-05T10:11:12.123","nanos":"2024-03-05T10:11:12.123456789Z","size":"L",`
	for _, codec := range []string{"null", "deflate", "bzip2"} {
		data := sample("types-" + codec + ".avro")
		check.Equal(t, check.Must(read(iotest.OneByteReader(bytes.NewReader(data)), formats.Avro, formats.Options{})), []string{
			`{"id":-9223372036854775808,"note":"Zürich","either":7,` + shared + `"sizes":{"a":["S","L"],"b":[]},"chain":{"n":1,"next":{"n":2,"next":null}}}`,
			`{"id":2,"note":null,"either":"x",` + shared + `"sizes":{},"chain":{"n":3,"next":null}}`,
		})
		check.Equal(t, declared(data, formats.Avro), "id:long,note:string,either:json,ratio:float,score:double,ok:boolean,raw:binary,"+
			"price:decimal(20,2),day:date,clock:string,at:timestamp,local:timestamp_ntz,nanos:timestamp,size:string,"+
			"sizes:map<string,array<string>>,chain:struct<n:integer,next:json>")
	}
}

func recordOf(fieldType string) string {
	return `{"type":"record","name":"R","fields":[{"name":"a","type":` + fieldType + `}]}`
}

func avroFile(fieldType string, value any, options ...ocf.WriterOpt) []byte {
	var file bytes.Buffer
	w := check.Must(ocf.NewWriter(&file, avro.MustParse(recordOf(fieldType)), options...))
	check.Must(0, w.Encode(map[string]any{"a": value}))
	check.Must(0, w.Close())
	return file.Bytes()
}

func TestAvroCodecsAndRarerTypes(t *testing.T) {
	for want, data := range map[string][]byte{
		`"x"`:                                    avroFile(`"string"`, "x", ocf.WithCodec(ocf.SnappyCodec())),
		`"y"`:                                    avroFile(`"string"`, "y", ocf.WithCodec(ocf.MustZstdCodec(nil, nil))),
		`-1.025`:                                 avroFile(`{"type":"bytes","logicalType":"big-decimal"}`, "-1.025"),
		`"01000000-0000-0000-0000-000000000000"`: avroFile(`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, [16]byte{1}),
		`{"months":1,"days":2,"milliseconds":3}`: avroFile(`{"type":"fixed","name":"D","size":12,"logicalType":"duration"}`,
			avro.Duration{Months: 1, Days: 2, Milliseconds: 3}),
	} {
		check.Equal(t, check.Must(read(bytes.NewReader(data), formats.Avro, formats.Options{})), []string{`{"a":` + want + `}`})
	}
}

func TestDamagedAndOversizedAvro(t *testing.T) {
	file := func(fieldType string, records int64, block []byte) []byte {
		sized := func(b []byte) []byte { return append(binary.AppendVarint(nil, int64(len(b))), b...) }
		marker := make([]byte, 16)
		header := slices.Concat([]byte("Obj\x01\x02"), sized([]byte("avro.schema")), sized([]byte(recordOf(fieldType))), []byte{0}, marker)
		return slices.Concat(header, binary.AppendVarint(nil, records), sized(block), marker)
	}
	doubling := `{"type":"record","name":"T0","fields":[]}`
	for i := 1; i < 40; i++ {
		doubling = fmt.Sprintf(`{"type":"record","name":"T%d","fields":[{"name":"a","type":%s},{"name":"b","type":"T%d"}]}`, i, doubling, i-1)
	}
	good := sample("types-null.avro")
	for cause, data := range map[string][]byte{
		"not an Avro container":                  []byte(`{"a":1}`),
		"row 2: cannot read it as Avro":          good[:len(good)-20],
		"the file's marker":                      append(slices.Clone(good[:len(good)-1]), ^good[len(good)-1]),
		"more than its records":                  file(`"int"`, 1, []byte{2, 2}),
		"damaged or cut off":                     file(`"string"`, 1, binary.AppendVarint(nil, 1<<40)),
		"claims 1099511627776 records":           file(`"null"`, 1<<40, nil),
		"the record is over the limit of 16 MiB": file(`{"type":"array","items":"null"}`, 1, binary.AppendVarint(nil, 1<<60)),
		"nested deeper than the limit":           file(`["null","R"]`, 1, bytes.Repeat([]byte{2}, 1<<20)),
		"schema is over the limit":               file(doubling, 1, nil),
		"row 1: cannot read it as Avro":          avroFile(`"string"`, strings.Repeat("x", 17<<20), ocf.WithCodec(ocf.DeflateCodec(1))),
	} {
		refusedCheaply(t, data, formats.Avro, cause)
	}
}
