// Package kafka is the target that writes a log's mutations to Kafka topics, exactly once for consumers that read
// only what is committed. docs/kafka-target.md says what the records hold.
//
// A span's records and its position commit in one Kafka transaction. The position is a record in a compacted topic,
// since a group's offsets would expire. Kafka cannot compare and set, so whoever writes first takes the log's
// transactional id, which shuts out any earlier writer, and then reads the position.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/deliver/local"
	driver "github.com/logplayer/logplayer/internal/driver/kafka"
	"github.com/logplayer/logplayer/internal/row/tablename"
	"github.com/logplayer/logplayer/span"
)

// A Target is a topic, or a topic for each table.
type Target struct {
	driver.Access
	// Debezium asks for its envelope. Bare leaves the schemas out of that, and Placeholders lets it stand in for large
	// values that did not change.
	Debezium, Bare, Placeholders bool
	// PreciseUnsigned has that envelope hold every bigint unsigned, as a decimal.
	PreciseUnsigned bool
	// NoTruncates leaves truncates out. AsksForTruncates means that the config has said to keep them.
	NoTruncates, AsksForTruncates bool
	// Partitions and Replicas are for the topics that it makes, and 0 by default.
	Partitions, Replicas int
}

// Connector reads kafka://HOST:PORT/TOPIC.
func Connector(url string, folder keys.Folder) (connector.Target, keys.Map, error) {
	parsed, err := driver.ParseURL(url, tablename.SchemaMark, tablename.TableMark)
	t := &Target{Access: driver.Access{URL: parsed}}
	return t, keys.Map{
		"tls":  folder.ClientTLS(&t.TLS),
		"sasl": folder.SASL(&t.SASL),
		"format": keys.Text(func(s string) error {
			if s != "plain" && s != "debezium" {
				return fmt.Errorf("%q is neither plain nor debezium", s)
			}
			t.Debezium = s == "debezium"
			return nil
		}),
		"schemas": keys.Negated(&t.Bare),
		"truncates": func(n *yaml.Node) error {
			err := keys.Boolean(&t.AsksForTruncates)(n)
			t.NoTruncates = !t.AsksForTruncates
			return err
		},
		"placeholders":     keys.Boolean(&t.Placeholders),
		"precise_unsigned": keys.Boolean(&t.PreciseUnsigned),
		"partitions":       keys.Count(&t.Partitions),
		"replicas":         keys.Count(&t.Replicas),
	}, err
}

// needsOnePartition reports whether a truncate must be in order with all rows. Debezium's is one record for the whole
// table, so a consumer could otherwise apply it after later rows from another partition, and lose those.
func (t *Target) needsOnePartition() bool { return t.Debezium && !t.NoTruncates && !t.AsksForTruncates }

func (t *Target) Validate() error {
	switch {
	case strings.Contains(t.URL.Topic, tablename.SchemaMark) && !t.hasTopicPerTable():
		return errors.New("the url has {schema}, so it needs {table} too")
	case len(t.stateTopic()) > maxTopicName:
		return fmt.Errorf("the url's topic is over the limit of %d characters", maxTopicName-len(statePrefix))
	case !t.Debezium && (t.Bare || t.Placeholders || t.PreciseUnsigned):
		return errors.New("schemas, placeholders and precise_unsigned are for `format: debezium`")
	case max(t.Partitions, t.Replicas) > math.MaxInt16:
		return fmt.Errorf("partitions or replicas is over the limit of %d", math.MaxInt16)
	}
	return nil
}

func (t *Target) String() string   { return t.URL.String() }
func (t *Target) Places() []string { return t.URL.Places() }

func (t *Target) Open(logger *slog.Logger) (connector.Store, error) {
	s, err := t.OpenStore(logger)
	if err != nil {
		return nil, err
	}
	return local.Store(s), nil
}

// Abilities implements connector.Capable.
func (t *Target) Abilities(context.Context) (span.Abilities, error) {
	return span.Abilities{Merges: t.Placeholders}, nil
}

// WantsOrigins implements connector.OriginUser.
func (t *Target) WantsOrigins() bool { return t.Debezium }

// KeepsChanges implements connector.ChangeLog.
func (*Target) KeepsChanges() {}
