package kafka

import (
	"cmp"
	"strings"

	"github.com/logplayer/logplayer/internal/row/debezium"
	"github.com/logplayer/logplayer/internal/row/tablename"
)

const (
	maxTopicName = 249
	// statePrefix comes first, so that a consumer's pattern for the target's topics does not match.
	statePrefix = "logplayer-target-"
)

func (t *Target) hasTopicPerTable() bool { return strings.Contains(t.URL.Topic, tablename.TableMark) }

func (t *Target) stateTopic() string {
	return statePrefix + strings.NewReplacer(tablename.SchemaMark, "SCHEMA", tablename.TableMark, "TABLE").Replace(t.URL.Topic)
}

// transactionalID differs by log, so that the logs of a pool do not shut each other out.
func (t *Target) transactionalID(log string) string { return t.stateTopic() + "/" + log }

// topicOf replaces what Kafka does not allow with _, as Debezium does. So two tables may come to one name.
func (t *Target) topicOf(table string) string {
	return tablename.Fill(t.URL.Topic, table, legalName)
}

func legalName(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, name)
}

func (t *Target) debeziumOptions(table string, isOfMySQL bool) debezium.Options {
	prefix, _, _ := strings.Cut(t.URL.Topic, "{")
	o := debezium.Options{
		Server: cmp.Or(strings.TrimRight(prefix, "._-"), "logplayer"), Name: t.topicOf(table), Bare: t.Bare, MySQL: isOfMySQL, PreciseUnsigned: t.PreciseUnsigned,
	}
	if !t.hasTopicPerTable() {
		o.Name = tablename.Fill(o.Name+".{schema}.{table}", table, legalName)
	}
	return o
}
