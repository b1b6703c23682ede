// Package kafka is the source that reads a Kafka topic. Its checkpoint has the offset of every partition, so it needs no
// consumer group, and writes nothing to the cluster.
package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/connector/keys"
	driver "github.com/logplayer/logplayer/internal/driver/kafka"
	"github.com/logplayer/logplayer/internal/ingest/registry"
)

// Connector reads kafka://HOST:PORT/TOPIC as a source.
func Connector(_, url string, folder keys.Folder) (connector.Source, keys.Map, error) {
	parsed, err := driver.ParseURL(url)
	s := &source{Access: driver.Access{URL: parsed}, table: parsed.Topic}
	return s, keys.Map{
		"tls": folder.ClientTLS(&s.TLS), "sasl": folder.SASL(&s.SASL), "table": keys.Word(&s.table), "registry": s.registry.Parser(),
		"start": keys.Text(func(text string) error {
			s.startsAtEnd = text == "latest"
			if text != "earliest" && text != "latest" {
				return fmt.Errorf("expected earliest or latest, not %q", text)
			}
			return nil
		}),
	}, err
}

type source struct {
	driver.Access
	table       string
	registry    registry.URL
	startsAtEnd bool
}

func (s *source) String() string                        { return s.URL.String() }
func (s *source) Places() []string                      { return s.URL.Places() }
func (s *source) Tables() []connector.SourceTable       { return nil }
func (s *source) NewTableDetail() connector.TableDetail { return new(noDetail) }
func (s *source) RecordTable() string                   { return s.table }

// noDetail takes the states that a source of another kind has left under this one's name.
type noDetail struct{}

func (*noDetail) KeyColumns() []string { return nil }

func (s *source) StartOverEffect() string {
	return "each partition goes on from the nearest offset that it still has, or from its start if the topic is another. " +
		"Records that are gone never arrive"
}

func (s *source) Validate(earlier []connector.Source) error {
	for _, other := range earlier {
		if twin, ok := other.(*source); ok && twin.table == s.table && connector.SamePlace(s, twin) {
			return fmt.Errorf("two sources would each append %v to the table %s", s, s.table)
		}
	}
	return limit.CheckName("table", s.table)
}

// Fence adds up the partitions' ends. See checkpoint for why that is enough.
func (s *source) Fence(ctx context.Context) (connector.Offset, error) {
	t, err := s.describeOnce(ctx)
	return offsetOf(t.ends), err
}

func (s *source) describeOnce(ctx context.Context) (topic, error) {
	cluster, err := s.NewCluster(exam.Quiet)
	if err != nil {
		return topic{}, err
	}
	client, err := cluster.NewClient()
	if err != nil {
		return topic{}, err
	}
	defer client.Close()
	return s.describe(ctx, client)
}

func (s *source) Check(ctx context.Context, e *connector.SourceExam) {
	ctx, cancel := context.WithTimeout(ctx, exam.Timeout)
	defer cancel()
	t, err := s.describeOnce(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		err = s.URL.Explain(fmt.Errorf("no broker answers within %v", exam.Timeout))
	}
	if err != nil {
		e.Failed(err, "Check its url")
		return
	}
	e.OK("%v has %s", s, words.Count(len(t.ends), "partition"))
	if s.registry == "" {
		return
	}
	if err := registry.New(s.registry).Check(ctx); err != nil {
		e.Failed(err, "Check `registry`")
	} else {
		e.OK("its schema registry answers")
	}
}
