package formats_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/logplayer/logplayer/internal/ingest/formats"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func readCSV(text string, options formats.Options) ([]string, error) {
	return read(strings.NewReader(text), formats.CSV, options)
}

func TestCSVAsSpreadsheetsSaveIt(t *testing.T) {
	const clean = "id,unit_price,ok,day,zip\n1,1234.5,true,2024-02-01,08000\n2,0.125,false,2024-01-31,Zürich\n"
	want := []string{
		`{"id":1,"unit_price":1234.5,"ok":true,"day":"2024-02-01","zip":"08000"}`,
		`{"id":2,"unit_price":0.125,"ok":false,"day":"2024-01-31","zip":"Zürich"}`,
	}
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"clean":           clean,
		"byte-order":      "\uFEFF" + with("\n", "\r\n"),
		"UTF-16":          check.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(with(",", "\t", "\n", "\r\n"))),
		"Mac":             with("\n", "\r"),
		"Windows twice":   with("\n", "\r\r\n"),
		"wrapped":         with("id,unit_price", "id,\"Unit\nPrice\""),
		"no last break":   strings.TrimSpace(clean),
		"German":          with(",", ";", "1234.5", "1.234,5", "0.125", "0,125", "2024-02-01", "01.02.2024", "2024-01-31", "31.01.2024"),
		"American":        with("1234.5", `"1,234.5"`, "true", "TRUE", "false", "No", "2024-02-01", "2/1/2024", "2024-01-31", "1/31/2024 12:00 AM"),
		"sep":             "sep=|\n" + with(",", "|"),
		"titles":          "Orders, by day\n,,,,\n\n" + with("\n", "\n\n,,,,\n"),
		"empty columns":   with("\n", ",,\n"),
		"padded":          with(",", ", "),
		"headings":        with("id,unit_price", ` ID ,"Unit Price"`),
		"joined with cat": with("\n2,", "\n\uFEFFid,unit_price,ok,day,zip\n2,"),
	} {
		got, err := read(iotest.OneByteReader(strings.NewReader(text)), formats.CSV, into("id:long,unit_price:double,ok:boolean,day:date,zip:string"))
		if err != nil || strings.Join(got, "\n") != strings.Join(want, "\n") {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

func TestCSVCells(t *testing.T) {
	for _, c := range []struct{ typ, cell, want string }{
		{"long", "9223372036854775807", "9223372036854775807"},
		{"long", "+007", "7"},
		{"long", "1 234 567", "1234567"},
		{"long", "N/A", "null"},
		{"long", "seven", `"seven"`},
		{"decimal(38,2)", "-123456789012345678901,10", "-123456789012345678901.10"},
		{"double", "-.5E-3", "-0.5E-3"},
		{"double", "-inf", `"-Infinity"`},
		{"string", " N/A ", `" N/A "`},
		{"string not null", "", `""`},
		{"string", `5" disk`, `"5\" disk"`},
		{"string", "\"a;\"\"b\"\"\r\nc\"", `"a;\"b\"\nc"`},
		{"json", `"{""a"":1}"`, `{"a":1}`},
		{"json", "text", `"text"`},
		{"array<long>", "[1,2]", "[1,2]"},
		{"timestamp(ms)", "1517966773840", "1517966773840"},
		{"timestamp_ntz", "5 Mar 2024 1:02 PM", `"2024-03-05T13:02:00"`},
		{"timestamp", "2024/3/5 10:11:12.5 +01:00", `"2024-03-05T10:11:12.5+01:00"`},
		{"date", "March 5, 2024", `"2024-03-05"`},
		{"date", "13/01/24", `"13/01/24"`},
	} {
		check.Equal(t, check.Must(readCSV("n;v\n1;"+c.cell+"\n", into("n:long,v:"+c.typ))), []string{`{"n":1,"v":` + c.want + "}"})
	}
}

func TestAmbiguousCellsAreNotGuessed(t *testing.T) {
	options := into("n:long,price:double,day:date")
	const text = "n;price;day\n1;1.234;\n2;;01/02/2024\n"
	got := check.Must(readCSV(text, options))
	check.Equal(t, got[0], `line 2: column "price": "1.234" could be 1.234 or 1234. Set decimal-mark to point or comma <1;1.234;>`)
	check.Contains(t, got[1], `line 3: column "day": "01/02/2024" could have its day or its month first. Set date-order`)
	check.Contains(t, check.Must(readCSV("n\n1.23457E+15\n", options))[0], "line 2", "digits may be lost")
	check.Contains(t, check.Must(readCSV("n\n1.23457E+15\n", into("n:decimal(20,0)")))[0], "digits may be lost")
	check.Contains(t, check.Must(readCSV("day\tn\n\t1.000\n", options))[0], `"1.000" could be 1.000 or 1000`)

	want := []string{`{"n":1,"price":1234}`, `{"n":2,"day":"2024-02-01"}`}
	got = check.Must(readCSV(text+"3;2,5;13/02/2024\n4;2.5;\n5;;02/13/2024\n", options))
	check.Equal(t, got[:2], want)
	check.Contains(t, got[3], `line 5: column "price": "2.5" is no number in a column whose decimal mark is a comma`)
	check.Contains(t, got[4], `line 6: column "day": "02/13/2024" is no date in a column whose order is dmy`)

	check.Equal(t, check.Must(readCSV("n,price\n\"1,500\",9.99\n", options)), []string{`{"n":1500,"price":9.99}`})

	options.Locale = formats.Locale{DecimalMark: "comma", DateOrder: "dmy"}
	check.Equal(t, check.Must(readCSV(text, options))[:2], want)
}

func TestMalformedRowsLeaveTheOthers(t *testing.T) {
	got := check.Must(readCSV("a,b\n1,\"open\n2,x\n3\n4,y,z\n5,Z\xfcrich\n{}\n6,w\n", into("a:long,b:string")))
	for i, parts := range [][]string{
		{"line 2: a quoted cell is not closed", `<1,"open>`}, {`{"a":2,"b":"x"}`}, {"line 4: the row has 1 cell, and the header has 2", "<3>"},
		{"line 5: the row has 3 cells"}, {"line 6: the line is not UTF-8", "<5,Z\xfcrich>"}, {"line 7", "<{}>"}, {`{"a":6,"b":"w"}`},
	} {
		check.Contains(t, got[i], parts...)
	}
	got, err := read(io.MultiReader(strings.NewReader("a,b\n1,x\n2,cu"), iotest.ErrReader(io.ErrClosedPipe)), formats.CSV, into("a:long,b:string"))
	check.Equal(t, got, []string{`{"a":1,"b":"x"}`})
	check.Error(t, err, "line 3", "closed pipe")
}

func TestRowsOfEmptyCells(t *testing.T) {
	var warnings []string
	options := into("a:long,b:long")
	options.Warn = func(message string) { warnings = append(warnings, message) }
	check.Equal(t, check.Must(readCSV("a\n1\n\"\"\n\n3\n", options)), []string{`{"a":1}`, `{}`, `{"a":3}`})
	check.Equal(t, check.Must(readCSV("a,b\n\n1,2\n,\n,\n", options)), []string{`{"a":1,"b":2}`})
	check.Equal(t, warnings, []string{"line 4 has only empty cells, and is left out, as are any more such lines"})
}

func TestRowsWithTooManyCells(t *testing.T) {
	commas := strings.Repeat(",", 1<<20)
	got := check.Must(readCSV("a,b\n1"+commas+"\n1\""+commas+"\n2,\""+commas+"\"\n", into("a:long,b:string")))
	check.Contains(t, got[0][:100], "line 2: the row is over the limit of 16384 cells")
	check.Contains(t, got[1][:100], "line 3: the row is over the limit of 16384 cells")
	check.Equal(t, got[2] == `{"a":2,"b":"`+commas+`"}`, true)
}

func TestTextThatItsEscapesMakeTooLarge(t *testing.T) {
	text := []byte("a\n" + strings.Repeat("\x01", 3<<20))
	refusedCheaply(t, text, formats.CSV, "line 2: the record is over the limit of 16 MiB")
	refusedCheaply(t, text, formats.JSON, "line 2: the record is over the limit of 16 MiB")
}

func TestCSVHeaders(t *testing.T) {
	_, err := readCSV("1,2\n3,4\n", into("a:long"))
	check.Error(t, err, `no header names a column of the table, and the first line is "1,2"`)
	_, err = readCSV("a,A\n", into("a:long"))
	check.Error(t, err, `line 1: the header has the column "a" twice`)
	_, err = readCSV(strings.Repeat("a", 17<<20), into("a:long"))
	check.Error(t, err, "over the limit of 16 MiB")

	var warnings []string
	unregistered := formats.Options{Warn: func(message string) { warnings = append(warnings, message) }}
	for text, want := range map[string]string{
		"Sales\na;b\n1,5;2,5\n":         `{"a":"1,5","b":"2,5"}`,
		"Sales,2024,\n,,\na,b,c\n1,2,3": `{"a":"1","b":"2","c":"3"}`,
		",a\nx,y\n":                     `{"column_1":"x","a":"y"}`,
		"a\n08000\n":                    `{"a":"08000"}`,
	} {
		check.Equal(t, check.Must(readCSV(text, unregistered)), []string{want})
	}
	check.Equal(t, len(warnings), 2)
	check.Contains(t, strings.Join(warnings, "\n"), `the header is line 2, so 1 line above it is left out: "Sales"`)
}

// A stalled reader stands for a device that has said nothing more.
type stalled struct{ t *testing.T }

func (s stalled) Read([]byte) (int, error) {
	s.t.Error("the reader waited for more input")
	return 0, io.EOF
}

func TestAStreamGivesEachRecordAtOnce(t *testing.T) {
	options := into("a:long,b:long")
	options.IsStream = true
	for _, c := range []struct {
		format  formats.Format
		text    string
		records int
	}{
		{formats.CSV, "a,b\n1,2\n", 1},
		{formats.CSV, "a,b\r\n1\r\n", 1},
		{formats.JSON, `{"a":1}`, 1},
		{formats.JSON, "[{\n\"a\":1}", 1},
		{formats.JSON, "[INFO] ready\n", 1},
		{formats.JSON, "{\"a\":1}\n{\"a\":\n{\"a\":3}\n", 3},
	} {
		records := check.Must(formats.Open(io.MultiReader(strings.NewReader(c.text), stalled{t}), c.format, options))
		for range c.records {
			check.Must(records.Next())
		}
		records.Close()
	}
}
