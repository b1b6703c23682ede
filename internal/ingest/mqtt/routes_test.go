package mqtt

import (
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestFilters(t *testing.T) {
	topics := strings.Fields("a a/ a/b a/b/c ab /a $SYS/a")
	for filter, want := range map[string]string{
		"#": "a a/ a/b a/b/c ab /a", "a/#": "a a/ a/b a/b/c", "a/+": "a/ a/b", "+": "a ab", "+/+": "a/ a/b /a", "+/a": "/a",
		"a/+/#": "a/ a/b a/b/c", "a/b": "a/b", "A": "", "$SYS/#": "$SYS/a",
	} {
		var matched []string
		for _, topic := range topics {
			if matches(filter, topic) {
				matched = append(matched, topic)
			}
		}
		check.Equal(t, filter+": "+strings.Join(matched, " "), filter+": "+want)
	}
}

func TestConfig(t *testing.T) {
	read := func(text string) (c Config, err error) {
		err = c.Parser()(check.Must(keys.Document(strings.NewReader(text))))
		return c, err
	}
	check.Equal(t, check.Must(read("127.0.0.1:1")), Config{Listen: "127.0.0.1:1"})
	c := check.Must(read(`{listen: "127.0.0.1:1", topics: [{filter: a/+, table: first}, {filter: "#", table: rest}]}`))
	check.Equal(t, check.Must(c.Topics.tableOf("a/b")), "first")
	check.Equal(t, check.Must(c.Topics.tableOf("a/b/c")), "rest")
	check.Equal(t, check.Must(Routes{}.tableOf("a/b")), "a")
	for text, want := range map[string]string{
		`{topics: []}`:                          "lacks `listen`",
		`{topics: [{filter: a}]}`:               "a filter and a table",
		`{topics: [{filter: a+, table: t}]}`:    "a whole level",
		`{topics: [{filter: "#/a", table: t}]}`: "the last level",
	} {
		_, err := read(text)
		check.Error(t, err, want)
	}
}
