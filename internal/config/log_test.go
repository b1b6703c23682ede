package config_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/log/kafka"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestKeysThatOnlyKafkaTakes(t *testing.T) {
	c := check.Must(config.Parse(strings.NewReader("log: {url: 'kafka://a:1/t', replicas: 2, accept_state_loss: 7}"), ".", all.Connectors))
	options := c.Log.KafkaOptions(nil)
	check.Equal(t, []int{options.Replicas, options.AcceptStateLoss}, []int{2, 7})
	for section, want := range map[string]string{
		"replicas: 3":                           "for a kafka:// url",
		"accept_state_loss: 3":                  "for a kafka:// url",
		"url: 'kafka://a:1/t', replicas: 0":     "above zero",
		"url: 'kafka://a:1/t', replicas: 65537": "over Kafka's limit",
	} {
		_, err := config.Parse(strings.NewReader("log: {"+section+"}"), ".", all.Connectors)
		check.Error(t, err, want)
	}
}

func TestNoErrorOfTheLogSectionShowsAPassword(t *testing.T) {
	t.Setenv("PASSWORD", "sesame")
	const login = "url: 'kafka://a:1/t', sasl: {mechanism: plain, user: app, "
	for _, section := range []string{
		"url: 'kafka://app:sesame/t'",
		"url: 'kafka://app:sesame'",
		"url: 'kafka://app:se/sesame,x@a:1/t'",
		"url: 'kafka://app;sesame;a:1/t'",
		"url: 'kafka://password=sesame a:1/t'",
		"url: 'kafka://a:1/t;password=sesame'",
		"url: 'kafka://a:1/t#sesame'",
		"url: 'kafka://a:1/t?password=open@sesame'",
		"url: 'kafka://a:1/t?password=${PASSWORD}'",
		"url: 'kafka+ssl://a:1/t;password=sesame'",
		"url: 'bootstrap.servers=a:1 sasl.password=sesame'",
		"url: 'grpc://app:sesame'",
		"url: 'kafka://a:1/t', sasl: 'app:sesame'",
		"url: 'kafka://a:1/t', sasl: {app:sesame}",
		"url: 'kafka://a:1/t', sasl: {mechanism: sesame}",
		login + "password:sesame}",
		login + "password sesame}",
		login + "password: sesame}",
		login + "password: open,sesame}",
		login + "password: {sesame}}",
		login + "password: {env: sesame}}",
		login + "password: {file: sesame}}",
		login + "password: {env: '${PASSWORD}'}}",
		login + "password: {file: '${PASSWORD}'}}",
	} {
		c, err := config.Parse(strings.NewReader("log: {"+section+"}"), t.TempDir(), all.Connectors)
		if err == nil {
			_, err = kafka.Open(c.Log.KafkaOptions(slog.New(slog.DiscardHandler)))
		}
		if err == nil || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: %v", section, err)
		}
	}
}
