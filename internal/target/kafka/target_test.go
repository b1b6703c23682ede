package kafka_test

import (
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/target/kafka"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// The tests that need a broker are in e2e/kafkatarget.

func parse(keys string) (config.Config, error) {
	return config.Parse(strings.NewReader("targets: [{name: bus, "+keys+"}]"), ".", all.Connectors)
}

func TestItsKeys(t *testing.T) {
	c := check.Must(parse("url: 'kafka://a:1/{schema}.{table}', format: debezium, schemas: false, truncates: true, tls: true, sasl: {mechanism: plain, user: u, password: {env: P}}"))
	target := c.Targets[0].Target.(*kafka.Target)
	check.Equal(t, []any{target.Debezium, target.Bare, target.NoTruncates, target.TLS.On, target.SASL.User}, []any{true, true, false, true, "u"})
	for keys, cause := range map[string]string{
		"url: 'kafka://a:1/{schema}'":                         "needs {table} too",
		"url: 'kafka://a:1/{name}'":                           "not a Kafka URL",
		"url: 'kafka://u:sesame@a:1/t'":                       "go under `sasl`",
		"url: 'kafka://a:1/" + strings.Repeat("t", 233) + "'": "over the limit of 232 characters",
		"url: 'kafka://a:1/t', format: avro":                  "neither plain nor debezium",
		"url: 'kafka://a:1/t', placeholders: true":            "are for `format: debezium`",
		"url: 'kafka://a:1/t', precise_unsigned: true":        "are for `format: debezium`",
		"url: 'kafka://a:1/t', replicas: 70000":               "over the limit",
	} {
		_, err := parse(keys)
		check.Error(t, err, cause)
		check.Equal(t, strings.Contains(err.Error(), "sesame"), false)
	}
}
