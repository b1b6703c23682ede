package kafka

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/words"
	driver "github.com/logplayer/logplayer/internal/driver/kafka"
	"github.com/logplayer/logplayer/span"
)

// A Store is a shard.Store and a shard.Emptier.
type Store struct {
	*Target
	logger  *slog.Logger
	cluster *driver.Cluster
	// client is for all but the records.
	client *kgo.Client
	reader *stateReader

	mu      sync.Mutex
	writers map[string]*writer  // by log
	marked  map[string][]string // the topics behind each log's latest mark
}

// OpenStore contacts no broker.
func (t *Target) OpenStore(logger *slog.Logger) (*Store, error) {
	cluster, err := t.NewCluster(logger)
	if err != nil {
		return nil, err
	}
	// Without franz-go's own retries, the cause of a failure is not lost in them.
	client, err := cluster.NewClient(kgo.RequestRetries(0))
	if err != nil {
		return nil, err
	}
	return &Store{
		Target: t, logger: logger.With("url", t.String()), cluster: cluster, client: client,
		reader:  &stateReader{Target: t, client: client, turn: semaphore.NewWeighted(1)},
		writers: map[string]*writer{}, marked: map[string][]string{},
	}, nil
}

// Close writes nothing.
func (s *Store) Close() error {
	s.client.Close()
	s.mu.Lock()
	writers := slices.Collect(maps.Values(s.writers))
	s.mu.Unlock()
	for _, w := range writers {
		w.close()
	}
	return nil
}

// Abilities implements shard.Able. It merges nothing, and leaves that to consumers that know Debezium's placeholders.
func (s *Store) Abilities() span.Abilities { return span.Abilities{Merges: s.Placeholders} }

// These stand for the log in the position of a target one of whose topics was deleted.
const (
	remadeMark    = 0x6b61666b61000001
	lostStateMark = 0x6b61666b61000002
)

func (s *Store) Position(ctx context.Context, log string) (span.Position, error) {
	v, err := s.look(ctx, log)
	return v.position, s.URL.Explain(err)
}

// A view is what Kafka has for one log.
type view struct {
	state
	// position may be a mark.
	position span.Position
	// remade has the log's claims on topics that have since been deleted and made again.
	remade []stateKey
}

func (s *Store) look(ctx context.Context, log string) (v view, err error) {
	v.state, err = s.reader.read(ctx, log)
	if errors.Is(err, errNoStateTopic) {
		// A writer makes that topic before it takes its id, which Kafka remembers for a week.
		phase, err := s.reader.phase(ctx, log)
		if phase != "" {
			v.position = span.NewPosition(lostStateMark, 0, 0, 0)
		}
		return v, err
	} else if err != nil {
		return v, err
	}
	v.position = v.positions[log]
	v.remade, err = s.findRemade(ctx, log, v.claims)
	if len(v.remade) > 0 {
		v.position = span.NewPosition(remadeMark, v.position.Timeline(), v.position.Index(), v.position.Selector())
		var topics []string
		for _, key := range v.remade {
			topics = append(topics, v.claims[key].Topic)
		}
		s.mu.Lock()
		s.marked[log] = slices.Compact(slices.Sorted(slices.Values(topics)))
		s.mu.Unlock()
	}
	return v, err
}

// findRemade passes over a topic that is merely gone, as that of a dropped table may be. A record for it makes it again.
func (s *Store) findRemade(ctx context.Context, log string, claims map[stateKey]claim) (remade []stateKey, err error) {
	var names []string
	for key, c := range claims {
		if key.Log == log {
			names = append(names, c.Topic)
		}
	}
	err = request(ctx, func(ctx context.Context) error {
		topics, err := lookUp(ctx, s.client, names...)
		for key, c := range claims {
			if t, exists := topics[c.Topic]; exists && key.Log == log && !c.isOf(t.TopicID) {
				remade = append(remade, key)
			}
		}
		return err
	})
	return remade, err
}

// ExplainMark implements connector.Marker.
func (s *Store) ExplainMark(pos span.Position, log, target string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch topics := s.marked[log]; pos.LogID() {
	case remadeMark:
		return problem.Errorf("topic %s was deleted and made again, so it lacks the records up to index %d", words.List(topics), pos.Index()).
			Fix("To write all tables again: logplayer target reseed %s. To go on without those records: logplayer target seek %[1]s %d", words.Arg(target), pos.Index())
	case lostStateMark:
		return problem.Errorf("topic %s was deleted, and with it the target's position", s.stateTopic()).
			Fix("To write all tables again: logplayer target reseed %s. To go on after an index: logplayer target seek %[1]s INDEX", words.Arg(target))
	}
	return nil
}

// Logs implements connector.LogLister.
func (s *Store) Logs(ctx context.Context) ([]string, error) {
	stored, err := s.reader.read(ctx, "")
	if errors.Is(err, errNoStateTopic) {
		return nil, nil
	}
	return slices.Sorted(maps.Keys(stored.positions)), s.URL.Explain(err)
}

func (s *Store) Apply(ctx context.Context, log string, sp span.Span) error {
	return s.writerOf(log).write(ctx, sp.From(), func(p *producer) error { return p.apply(ctx, sp) })
}

// Empty implements shard.Emptier. Consumers may have read the records already, so it takes none away, and writes a
// truncate for each table.
func (s *Store) Empty(ctx context.Context, log string, move span.Span) error {
	return s.writerOf(log).write(ctx, move.From(), func(p *producer) error { return p.empty(ctx, move.To()) })
}

func (s *Store) writerOf(log string) *writer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writers[log] == nil {
		s.writers[log] = &writer{store: s, log: log}
	}
	return s.writers[log]
}
