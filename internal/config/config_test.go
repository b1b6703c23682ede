package config_test

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

const full = `---
listen: 127.0.0.1:1
http: 127.0.0.1:2
data: ./here
log:
  name: orders
  retain: 24h
  max_bytes: 2GiB
targets:
  - {name: kv-0, url: "grpc://127.0.0.1:3", partition: 0/2, tables: &some [a, "b.*"]}
  - name: 007
    url: bolt://copy
    tables: *some
    hold: false
`

func parse(text string) (config.Config, error) {
	return config.Parse(strings.NewReader(text), "/etc/lp", all.Connectors)
}

func target(t *testing.T, url string) connector.Target {
	parsed, _, err := all.Connectors.Target(url, "")
	check.OK(t, err)
	return parsed
}

func TestEveryKeyHoweverTheFileIsSaved(t *testing.T) {
	tables := []string{"a", "b.*"}
	want := config.Config{
		Limits: config.Default().Limits, Listen: "127.0.0.1:1", HTTP: "127.0.0.1:2", Data: "/etc/lp/here",
		Log: config.Log{Name: "orders", Retain: 24 * time.Hour, MaxBytes: 2 << 30},
		Targets: []config.Target{
			{Name: "kv-0", Target: target(t, "grpc://127.0.0.1:3"), Selector: check.Must(span.NewSelector(tables, 0, 2)), Hold: true},
			{Name: "007", Target: target(t, "bolt:///etc/lp/copy"), Selector: check.Must(span.NewSelector(tables, 0, 0))},
		},
	}
	utf16 := check.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(full))
	for _, text := range []string{full, "\uFEFF" + full, strings.ReplaceAll(full, "\n", "\r\n"), utf16, full + "---\n"} {
		check.Equal(t, check.Must(parse(text)), want)
	}
}

func TestDefaults(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "log:\ntargets:\n"} {
		c := check.Must(parse(text))
		check.Equal(t, []string{c.Listen, c.HTTPAddr(), c.Data}, []string{"127.0.0.1:7600", "127.0.0.1:7601", "/etc/lp/data"})
	}
	second := check.Must(parse("listen: 127.0.0.1:7610"))
	check.Equal(t, second.HTTPAddr(), "")
}

func TestErrorsNameTheirLine(t *testing.T) {
	const one = "targets:\n  - name: a\n    url: bolt://a\n"
	for text, want := range map[string]string{
		"data: x\nlisen: x":                            `line 2: unknown key "lisen". The keys here are data, http,`,
		"log:\n  name: x\n  retian: 1h":                `line 3: unknown key "retian"`,
		one + "    partiton: 0/2":                      `line 4: unknown key "partiton"`,
		"data: a\ndata: b":                             `line 2: the key "data" is given twice`,
		"listen: 7600":                                 `line 1: listen: "7600" is not an address`,
		"data: ~/lp":                                   "line 1: data: \"~/lp\" would be taken as it is spelled",
		"data: ${UNSET_HOME}/lp":                       "line 1: data: the variable UNSET_HOME is not set",
		"data:":                                        "line 1: data: expected a single value",
		"log:\n  retain: 7d":                           `line 2: retain: "7d" is not a time`,
		"log:\n  max_bytes: 1,5GiB":                    "line 2: max_bytes:",
		"log:\n  max_bytes: 10":                        "at least 1 MiB",
		"log:\n  url: nats://host:4222/topic":          "line 2: url:",
		"log: {url: 'grpc://a:1', retain: 1h}":         "line 1: log: retain and max_bytes belong",
		one + "    partition: 2/2":                     `line 4: partition: "2/2" is not a partition`,
		one + "    tables: []":                         "line 4: tables: the list is empty",
		one + "    tables: users":                      "line 4: tables: expected a list",
		one + "    hold: never":                        "line 4: hold: expected true or false",
		one + "  - {name: a, url: 'bolt://b'}":         `line 4: two targets are named "a"`,
		one + "  - {name: b, url: 'bolt://./a/'}":      `line 4: targets "a" and "b" are both bolt:///etc/lp/a`,
		one + "  - {name: b}":                          `line 4: target "b" has no url`,
		one + "  - {url: 'bolt://b'}":                  "line 4: the target has no name",
		one + "  - {name: b, url: '127.0.0.1:77'}":     "line 4: url: \"127.0.0.1:77\" is not a target URL",
		one + "  - {name: b, url: 'nosuch://b'}":       `"nosuch://b" is not a target URL: expected `,
		"tls: {cert: a.crt}":                           "line 1: tls: a server needs both cert and key",
		"tokens: [{name: a, env: A}]":                  `line 1: token "a" has no rights`,
		"tokens: [{name: a, env: A, rights: [write]}]": `"write" is not a right: expected append or read or admin`,
		"tokens: [{name: a, rights: [read]}]":          "a secret needs either",
		"limits:\n  streams: 0":                        `line 2: streams: "0" is not a whole number above zero`,
		"limits:\n  buffered_bytes: 1MiB":              "at least 17 MiB",
		"log: {token: {env: A}}":                       "use tls and tokens at the top",
		one + "    tls: true":                          `line 4: unknown key "tls". The keys here are hold, name, partition, repair, tables, url`,
		"data: a\n---\ndata: b":                        "line 2: a second YAML document",
		"log:\n\tname: x":                              "line 2:",
		"listen = 1":                                   "line 1: expected `key: value` pairs",
		strings.Repeat("#", 5<<20):                     "over the limit of 4 MiB",
	} {
		_, err := parse(text)
		check.Error(t, err, want)
	}
}

func TestNoErrorRepeatsASecret(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	const target = "targets:\n  - name: a\n    "
	for _, text := range []string{
		target + "url: grpc://a:1\n    token: hunter2",
		target + "url: postgres://app:hunter2@db:port/shop",
		target + "url: postgres://app:hun/ter2hunter2@db/shop",
		target + "url: postgres://app:12?hunter2@db/shop",
		target + "url: postgres://app:hunter2%zz@db/shop",
		target + "url: postgres://app@db/shop?password=hunter2&sslmode=no",
		target + "url: ${SECRET}",
		target + "url: host=h password=hunter2",
		target + "url: Server=h;Pwd=hunter2",
		target + "url: app:hunter2@db/shop",
		target + "url: postgres:/app:hunter2@db/shop",
		target + "url: postgres://app:a@hunter2@db:x/shop",
		target + "url: postgres://db/shop password=hunter2",
		target + "url: postgres://db/shop&password=hunter2",
		target + "url: jdbc:postgresql://db/shop?password=hunter2",
		target + "partition: postgres://app:hunter2@db/shop",
		"targets: [{name: a, url: postgres://app:a,hunter2@db/shop}]",
		"sources: [{name: a, url: host=h password=hunter2}]",
		"targets: [{name: a, url: 'bolt://a', password:hunter2}]",
		target + "url: postgres://app%3Ahunter2@db/shop",
		target + "url: postgres://app;hunter2@db/shop",
		"listen: password=hunter2:1",
		target + "url: grpc://app:hunter2@db:1",
		target + "url: ftp://db/shop?password=hunter2",
		target + "url: http://db/shop?password=hunter2",
		target + "url: postgres://app:hunter2@db/${NAME}",
		"log: {url: 'kafka://app:hunter2@a:1/t'}",
		"tokens: [hunter2]",
		"tokens: [{name: a, token: hunter2}]",
		"tls:\n  cert: a\n  key: |\n    -----BEGIN PRIVATE KEY-----\n    hunter2\n",
	} {
		_, err := parse(text)
		check.Error(t, err, "line ")
		check.Equal(t, strings.Contains(err.Error(), "hunter2"), false)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(full)
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := parse(text); err == nil && (c.Listen == "" || c.Data == "") {
			t.Fatalf("%+v lacks a default", c)
		}
	})
}

func TestKafkaAndPoolKeys(t *testing.T) {
	const kafka = "url: 'kafka://a:1,b:2/t'"
	c := check.Must(config.Parse(strings.NewReader("log: {"+kafka+", retain: 1h, writer: false, tls: true, sasl: {mechanism: PLAIN, user: u, password: {env: P}}}"), ".", all.Connectors))
	check.Equal(t, []any{c.Log.Kafka.String(), c.Log.PlaysOnly, c.Log.SASL.User}, []any{"kafka://a:1,b:2/t", true, "u"})
	for text, cause := range map[string]string{
		"log: {writer: false}": "sasl and writer are for a kafka:// url",
		"log: {" + kafka + ", sasl: {mechanism: gssapi, user: u, password: {env: P}}}": "expected a mechanism",
		"log: {" + kafka + ", sasl: {mechanism: plain, user: u, password: sesame}}":    "does not belong in the config itself",
		"log: {" + kafka + "}\npool: {first: a}":                                       "pool does not go with a kafka:// url",
		"tables: [{name: t, columns: 'id:number'}]":                                    `"number" is not a type`,
	} {
		_, err := config.Parse(strings.NewReader(text), ".", all.Connectors)
		check.Error(t, err, cause)
	}
}

func TestOnlyAPasswordIsEncoded(t *testing.T) {
	t.Setenv("DATA", "/var/my data")
	c := check.Must(parse("targets: [{name: a, url: 'bolt://${DATA}/kv@1'}]"))
	check.Equal(t, c.Targets[0].String(), "bolt:///var/my data/kv@1")
}

func TestAnErrorWithALineKeepsItsRemedyApart(t *testing.T) {
	_, err := parse("targets: [{name: a, url: 'bolt://a', tables: []}]")
	cause, remedy := problem.Split(err)
	check.Equal(t, []string{cause, remedy}, []string{"line 1: tables: the list is empty", "For every table, leave the key out"})
}
