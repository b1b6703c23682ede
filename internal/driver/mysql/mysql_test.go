package mysql

import (
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestParseURL(t *testing.T) {
	parse := func(text string) (URL, error) {
		return ParseURL(text, func(path string) string { return "/etc/" + path })
	}
	u := check.Must(parse("mysql://app:s%40cret@a,[::1]:7/my%20shop?ssl-ca=ca.pem"))
	check.Equal(t, []string{u.String(), u.password, u.Database, u.mode, u.ca}, []string{"mysql://app@a:3306,[::1]:7/my%20shop", "s@cret", "my shop", "VERIFY_CA", "/etc/ca.pem"})
	for _, bad := range []string{"mysql://app:cret@a", "mysql://a/db", "mysql://app:se/cret@a/db", "mysql://app:se#cret@a/db", "mysql://app:cret@a:x/db",
		"mysql://app@a/db?password=cret", "mysql://app@a/db?ssl-mode=cret", "mysql://app:%cret@a/db"} {
		_, err := parse(bad)
		check.Error(t, err)
		check.Equal(t, strings.Contains(err.Error(), "cret"), false)
	}
}

func TestTypes(t *testing.T) {
	for text, want := range map[string]string{
		"INT(11)": "int integer", "bigint(20) zerofill": "bigint unsigned decimal(20,0)", "numeric": "decimal(10,0) decimal(10,0)",
		"double precision(5,2)": "double double", "bit": "bit(1) boolean", "time(3)": "time(3) interval", "varchar(0)": "varchar(0) string",
		`enum('it''s','a\\b',"x ")`: `enum('it''s','a\\b','x') enum`, "year(4)": "year short",
	} {
		parsed := check.Must(ParseType(text))
		check.Equal(t, parsed.String()+" "+parsed.Logical(), want)
	}
	for _, text := range []string{"", "text(10)", "float(30)", "year(2)", "time(2) /* mariadb-5.3 */", "text /*M!100301 COMPRESSED*/", "int; DROP TABLE t", "enum('a'"} {
		_, err := ParseType(text)
		check.Error(t, err, "cannot read the type")
	}
}

func FuzzTypesSurviveTheirText(f *testing.F) {
	f.Add(`set('a\'b','\%') unsigned`)
	f.Add("decimal(5,2) -- c")
	f.Fuzz(func(t *testing.T, text string) {
		if parsed, err := ParseType(text); err == nil {
			check.Equal(t, check.Must(ParseType(parsed.String())).String(), parsed.String())
		}
	})
}
