package column

import (
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestParseList(t *testing.T) {
	for text, want := range map[string]string{
		" id : BIGINT NOT NULL , p:decimal(10, 2)":           "id:long not null,p:decimal(10,2)",
		"m:map<string,array<struct<a:int not null,b:date>>>": "m:map<string,array<struct<a:integer not null,b:date>>>",
		"at:Timestamp( MS ) not null,d:array<date(days)>":    "at:timestamp(ms) not null,d:array<date(days)>",
		"at:timestamp(3)":                     "a timestamp with a unit is timestamp(s), timestamp(ms),",
		"d:date(s)":                           "a date with a unit is date(days)",
		"id":                                  `expected NAME:TYPE before "id"`,
		"id long":                             `expected NAME:TYPE before "id long"`,
		"id:long,":                            "expected NAME:TYPE at the end",
		"id:varchar":                          `"id": "varchar" is not a type. Choose from: boolean,`,
		"id:long;b:long":                      `"long;b" is not a type`,
		"p:decimal":                           "a decimal needs its digits",
		"p:decimal(39,0)":                     "a decimal needs its digits",
		"a:array<long":                        `expected ">" at the end`,
		"m:map<double,long>":                  "a map's key must be",
		"id:long,ID:long,_time:JSON not null": "id:long,ID:long,_time:json not null",
		"s:struct<a:long,`a`:long>":           `two columns are named "a"`,
		"`US Gross`:long,s:struct<`a,b:<c>`:long,```d`:long,e`f:long,`g`:long>": "`US Gross`:long,s:struct<`a,b:<c>`:long,```d`:long,e`f:long,g:long>",
		"US Gross:long":    "in backticks",
		"`a:long":          "lacks its closing backtick",
		"``:long":          "expected NAME:TYPE",
		"m:map<json,long>": "a map's key must be",
		"a:timestamp(utc),b:timestamp(Europe/Berlin, MS),c:timestamp(-03:30)": "a:timestamp(UTC),b:timestamp(ms,Europe/Berlin),c:timestamp(-03:30)",
		"a:timestamp(Local)":                  `"Local" is no unit or zone`,
		"a:timestamp(Mars/Olympus)":           "is no unit or zone",
		"a:timestamp(UTC,UTC)":                "one with a zone is like",
		"a:timestamp_ntz(UTC)":                "a timestamp_ntz with a unit is",
		"a:" + strings.Repeat("array<", 1000): "deeper than the limit",
	} {
		fields, err := ParseList(text)
		if err == nil {
			err = Check(fields)
		}
		if err != nil {
			check.Error(t, err, want)
		} else {
			check.Equal(t, Format(fields), want)
		}
	}
}

func TestExtend(t *testing.T) {
	old := check.Must(ParseList("id:long not null,s:array<struct<a:long>>"))
	for next, want := range map[string]string{
		"n:date,s:array<struct<b:string,a:long>>,id:long not null": "id:long not null,s:array<struct<a:long,b:string>>,n:date",
		"id:long not null":                                         `column "s" is in the table, and cannot be removed`,
		"id:long,s:array<struct<a:long>>":                          `column "id" is required in the table`,
		"ID:long not null,s:array<struct<a:long>>":                 `column "id" is in the table, and cannot be removed`,
		"id:long not null,s:array<struct<a:float>>":                `column "s.element.a" is long in the table, and cannot become float`,
		"id:long not null,s:array<struct<a:long>>,n:long not null": `column "n" cannot be required`,
	} {
		if fields, err := Extend(old, check.Must(ParseList(next))); err != nil {
			check.Error(t, err, want)
		} else {
			check.Equal(t, Format(fields), want)
		}
	}
}

func TestAUnitIsDeclaredOnce(t *testing.T) {
	extend := func(old []Field, next string) ([]Field, error) { return Extend(old, check.Must(ParseList(next))) }
	plain := check.Must(ParseList("s:struct<at:timestamp>"))
	const text = "s:struct<at:timestamp(ms)>,more:array<date(days)>"
	declared := check.Must(extend(plain, text))
	check.Equal(t, Format(declared), text)
	check.Equal(t, Format(plain), "s:struct<at:timestamp>")
	check.Equal(t, Format(check.Must(extend(declared, "s:struct<at:timestamp>,more:array<date>"))), text)
	_, err := extend(declared, "s:struct<at:timestamp(s)>,more:array<date>")
	check.Error(t, err, `column "s.at" has the unit ms in the table, which cannot become s`)
	check.Equal(t, Format(check.Must(Union(nil, declared))), "s:struct<at:timestamp>,more:array<date>")
}

func TestAZoneIsDeclaredOnceAndJSONStaysJSON(t *testing.T) {
	extend := func(old []Field, next string) ([]Field, error) { return Extend(old, check.Must(ParseList(next))) }
	declared := check.Must(extend(check.Must(ParseList("at:timestamp(ms)")), "at:timestamp(Asia/Tokyo),m:map<string,json>"))
	check.Equal(t, Format(declared), "at:timestamp(ms,Asia/Tokyo),m:map<string,json>")
	check.Equal(t, check.Must(extend(declared, Format(declared))), declared)
	check.Equal(t, Format(check.Must(Union(nil, declared))), "at:timestamp,m:map<string,string>")
	check.Must(Union(check.Must(ParseList("m:map<string,string>")), declared))
	_, err := extend(declared, "at:timestamp(UTC),m:map<string,json>")
	check.Error(t, err, `column "at" has the zone Asia/Tokyo in the table, which cannot become UTC`)
	_, err = extend(declared, "at:timestamp,m:map<string,string>")
	check.Error(t, err, `column "m.value" is json in the table, and cannot become string`)
}

func TestStoredNamesKeepTheirBackticks(t *testing.T) {
	for stored, name := range map[string]string{"`a`": "`a`", "`a": "`a", "`a b`": "a b", "```a```": "`a`"} {
		check.Equal(t, check.Must(ParseStored("struct<" + stored + ":long>")).Fields[0].Name, name)
	}
}

func TestParseNames(t *testing.T) {
	check.Equal(t, check.Must(ParseNames("id, `a, b`")), []string{"id", "a, b"})
	_, err := ParseNames("id,")
	check.Error(t, err, "expected a name at the end")
}

func FuzzParseList(f *testing.F) {
	f.Add("m:map<string,array<struct<a:int not null,b:decimal(3,1)>>>")
	f.Add("`a ``b`:struct<`,`:json,t:timestamp(s,+01:00)>")
	f.Fuzz(func(t *testing.T, text string) {
		if fields, err := ParseList(text); err == nil {
			check.Equal(t, check.Must(ParseList(Format(fields))), fields)
		}
	})
}
