package mysqltest

import (
	"strings"

	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

// A Sample is a type with values as a source gives them to the log.
type Sample struct {
	Type, Collation string
	// Values has two that any target holds, and then one that only MySQL may.
	Values [3]string
}

// Column returns a source's column of the type.
func (s Sample) Column(name string) span.Column {
	return span.Column{Name: name, MySQLType: s.Type, MySQLCollation: s.Collation, LogicalType: check.Must(mysql.ParseType(s.Type)).Logical()}
}

const point = `\x000000000101000000000000000000f03f0000000000000040`

// Samples lets the tests of targets make a MySQL source's rows with no server.
var Samples = []Sample{
	{"tinyint", "", [3]string{"-128", "0", "127"}},
	{"smallint unsigned", "", [3]string{"0", "65535", "1"}},
	{"int unsigned", "", [3]string{"0", "4294967295", "1"}},
	{"bigint", "", [3]string{"-9223372036854775808", "0", "9223372036854775807"}},
	{"bigint unsigned", "", [3]string{"18446744073709551615", "0", "18446744073709551614"}},
	{"year", "", [3]string{"0", "1901", "2155"}},
	{"decimal(10,2)", "", [3]string{"-99999999.99", "1.50", "0.00"}},
	{"decimal(65,30)", "", [3]string{strings.Repeat("9", 35) + "." + strings.Repeat("9", 30), "0." + strings.Repeat("0", 29) + "1", "-1." + strings.Repeat("0", 30)}},
	{"float", "", [3]string{"0.1", "3.4028235e+38", "1.6777216e+07"}},
	{"double", "", [3]string{"0.30000000000000004", "-1.7976931348623157e+308", "5e-324"}},
	{"bit(1)", "", [3]string{"t", "f", "f"}},
	{"bit(64)", "", [3]string{strings.Repeat("1", 64), strings.Repeat("0", 64), strings.Repeat("01", 32)}},
	{"char(5)", "latin1_swedish_ci", [3]string{"é€", "", "a\x00b"}},
	{"varchar(20)", "utf8mb4_0900_ai_ci", [3]string{`it's \ "😀" `, "", "\x00"}},
	{"text", "utf8mb4_general_ci", [3]string{"it's \\ 😀\r\n ", "", "a\x00"}},
	{"varchar(5)", "utf16_general_ci", [3]string{"ł😀", "", "x"}},
	{"binary(3)", "", [3]string{`\x00ff00`, `\x275c20`, `\x000000`}},
	{"blob", "", [3]string{`\x00ff275c`, `\x`, `\x20`}},
	{"geometry", "", [3]string{point, point, point}},
	{"json", "", [3]string{`{"b": [1.5, null, "😀"], "aa": 18446744073709551615}`, "null", `"\u0000"`}},
	{"enum('2','1','it''s','😀')", "utf8mb4_bin", [3]string{"1", "😀", ""}},
	{"set('a','b','c')", "utf8mb4_general_ci", [3]string{"a,c", "", "b"}},
	{"date", "", [3]string{"1000-01-01", "9999-12-31", "2024-00-00"}},
	{"datetime(6)", "", [3]string{"9999-12-31 23:59:59.999999", "1000-01-01 00:00:00.5", "2023-02-31 00:00:00"}},
	{"timestamp(3)", "", [3]string{"2038-01-19 03:14:07.999+00", "1970-01-01 00:00:01+00", "0000-00-00 00:00:00+00"}},
	{"time(1)", "", [3]string{"-838:59:58.5", "25:00:00", "-00:00:00.5"}},
	{"uuid", "", [3]string{"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "00000000-0000-0000-0000-000000000000", "123e4567-e89b-12d3-a456-426655440000"}},
	{"inet6", "", [3]string{"::1", "2001:db8::ff00:42:8329", "::ffff:192.0.2.1"}},
}
