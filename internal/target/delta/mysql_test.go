package delta

import (
	"slices"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	"github.com/logplayer/logplayer/span"
)

func TestWhatOnlyMySQLHoldsIsKeptOrRescued(t *testing.T) {
	for _, c := range []struct{ mysqlType, value, deltaType, row string }{
		{"int unsigned", "4294967295", "long", "v=4294967295"},
		{"bigint unsigned", "18446744073709551615", "decimal(20,0)", "v=18446744073709551615"},
		{"decimal(65,30)", "0." + strings.Repeat("0", 29) + "1", "string", "v=0." + strings.Repeat("0", 29) + "1"},
		{"year", "0", "short", "v=0"},
		{"bit(1)", "t", "boolean", "v=true"},
		{"bit(4)", "0010", "string", "v=0010"},
		{"text", "a\x00b", "string", `v=a\x00b`},
		{"time(1)", "-838:59:58.5", "string", "v=-838:59:58.5"},
		{"date", "2024-00-00", "date", "_rescued={'v':'2024-00-00'}"},
		{"datetime", "2023-02-31 00:00:00", "timestamp_ntz", "_rescued={'v':'2023-02-31 00:00:00'}"},
		{"timestamp", "0000-00-00 00:00:00+00", "timestamp", "_rescued={'v':'0000-00-00 00:00:00+00'}"},
	} {
		for _, isLatest := range []bool{false, true} {
			f := newFeeder(t, newMemory(), "", Options{Latest: isLatest})
			s := f.ofMySQL(mysqltest.Sample{Type: c.mysqlType}, "v")
			f.commit(put(s, rowOfMySQL(s, c.value)))
			check.Contains(t, f.columns()+",", "v:"+c.deltaType+",")
			rows := strings.Join(rowsIn(f.files), "\n")
			check.Equal(t, strings.TrimSpace(strings.NewReplacer("_op=put", "", "_table=shop.t", "").Replace(rows)), c.row)
		}
	}
}

func TestEachValueOfMySQLFindsItsOwnRow(t *testing.T) {
	for _, sample := range mysqltest.Samples {
		for _, key := range [][]string{{"v"}, nil} {
			f := newLatest(t)
			s := f.ofMySQL(sample, key...)
			values := slices.Compact(slices.Sorted(slices.Values(sample.Values[:])))
			if sample.Type == "date" { // both are null in their column, and differ only in what is rescued
				values = append(values, "0000-00-00")
			}
			for _, value := range values {
				f.commit(put(s, rowOfMySQL(s, value)))
			}
			for i, value := range values {
				check.Equal(t, len(rowsIn(f.files)), len(values)-i)
				f.commit(deleteOf(s, rowOfMySQL(s, value)))
			}
			f.has()
		}
	}
}

// ofMySQL returns a MySQL source's table with the one column v.
func (f *feeder) ofMySQL(sample mysqltest.Sample, key ...string) span.Schema {
	column := sample.Column("v")
	column.Required = true
	return f.know(check.Must(span.NewSchema("shop.t", []span.Column{column}, key)))
}

func rowOfMySQL(s span.Schema, value string) string {
	return string(sqlrow.NewEncoder(s).AppendRow(nil, pg.Row{append([]byte{}, value...)}))
}
