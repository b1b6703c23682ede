package kafka

import (
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestParseURL(t *testing.T) {
	check.Equal(t, check.Must(ParseURL("kafka://a:1,[::1]:2/my.log")), URL{"a:1,[::1]:2", "my.log"})
	check.Equal(t, check.Must(ParseURL("kafka://a:1,b:2,a:1/x.{table}", "{table}")).Places(), []string{"kafka://a:1/x.{table}", "kafka://b:2/x.{table}"})
	for _, bad := range []string{"kafka://a:1", "kafka://a/t", "kafka://a:1/{table}", "kafka://a:1,/t", "kafka://a:1/t?x=1", "kafka://user:secret@a:1/t"} {
		_, err := ParseURL(bad)
		check.Error(t, err, "is not a Kafka URL")
		check.Equal(t, strings.Contains(err.Error(), "secret"), false)
	}
}
