package kafka

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/log/kafka/partition"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/span"
)

// catalogLife is how long a catalog is added to before it is read afresh. Compaction drops the record of a removal in
// the end, so a catalog that is seldom read would keep collected schemas for ever.
const catalogLife = time.Hour

// A catalog caches the notes that readers need from the state topic.
type catalog struct {
	logID, stateID [16]byte
	stateEpoch     int32
	began          time.Time
	offset         int64
	name           string
	schemas        span.Schemas
	ranges         partition.Epochs
	// lastEntry is as of the offset saved.
	lastEntry, saved int64
	// count says that it has the first so many schemas that were added, less any that were collected. Until that number
	// is seen, the schemas' own notes are counted, which after compaction can only give too few.
	count        int
	isCountNoted bool
}

var errNoWriterYet = errors.New("no daemon has become the log's writer yet")

// nameAndSchemas returns the log's name and its schemas. It reads the state topic until it has seen at least the
// given number added.
func (l *Log) nameAndSchemas(ctx context.Context, log view, schemas int) (string, span.Schemas, error) {
	c, err := l.lockCatalog(ctx)
	if err != nil {
		return "", span.Schemas{}, err
	}
	defer func() { l.catalog <- c }()
	enough := func() bool { return c.logID == log.id && c.name != "" && c.count >= schemas }
	// Kafka answers a save a moment before readers can see it.
	for tries := 0; !enough(); tries++ {
		if err := l.readCatalog(ctx, log, c, enough); err != nil {
			return "", span.Schemas{}, err
		}
		if c.name == "" && log.end == 0 {
			return "", span.Schemas{}, errNoWriterYet
		}
		if !enough() && (tries == maxFailures || retry.Sleep(ctx, retryEvery, nil) != nil) {
			if c.name == "" && c.offset > 0 {
				return "", span.Schemas{}, errNoWriterYet
			}
			return "", span.Schemas{}, l.errMissingState()
		}
	}
	return c.name, c.schemas, nil
}

// Schemas returns every schema that the log has.
func (l *Log) Schemas(ctx context.Context) (schemas span.Schemas, err error) {
	log, _, err := l.describe(ctx, 0)
	if err != nil {
		return span.Schemas{}, err
	}
	err = l.withCurrentCatalog(ctx, log, func(c *catalog) { schemas = c.schemas })
	return schemas, l.asUnavailable(err)
}

// withCurrentCatalog calls use once the catalog has all that the state topic has.
func (l *Log) withCurrentCatalog(ctx context.Context, log view, use func(*catalog)) error {
	c, err := l.lockCatalog(ctx)
	if err != nil {
		return err
	}
	defer func() { l.catalog <- c }()
	if err := l.readCatalog(ctx, log, c, never); err != nil {
		return err
	}
	use(c)
	return nil
}

// lockCatalog waits for exclusive use of the catalog. The caller must send it back to l.catalog.
func (l *Log) lockCatalog(ctx context.Context) (*catalog, error) {
	select {
	case c := <-l.catalog:
		return c, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (l *Log) readCatalog(ctx context.Context, log view, c *catalog, enough func() bool) error {
	state, err := l.currentView(ctx, l.stateTopic())
	if err != nil {
		return err
	}
	// After an unclean election, offsets that were read may have other notes.
	if c.logID != log.id || c.stateID != state.id || c.stateEpoch != state.epoch || time.Since(c.began) > catalogLife {
		*c = catalog{logID: log.id, stateID: state.id, stateEpoch: state.epoch, began: time.Now()}
	}
	// Changing a set of schemas copies it, so all changes are made at once.
	added, removed := map[uint64]span.Schema{}, []uint64(nil)
	defer func() { c.schemas = c.schemas.Without(removed...).With(slices.Collect(maps.Values(added))...) }()
	return replay(ctx, l.shared, state, &c.offset, func(r *kgo.Record) error {
		key := string(r.Key)
		switch hexID, isSchema := strings.CutPrefix(key, txlog.SchemaNotes); {
		case key == txlog.NameNote:
			c.name = string(r.Value)
		case key == partition.EpochsNote:
			c.ranges = partition.DecodeEpochs(r.Value)
		case key == partition.EntryNote:
			c.lastEntry = partition.ParseNumber(r.Value)
		case key == partition.SavedNote:
			c.saved = partition.ParseNumber(r.Value)
		case key == partition.AddedNote:
			c.count, c.isCountNoted = int(partition.ParseNumber(r.Value)), true
		case isSchema && r.Value == nil:
			id, _ := strconv.ParseUint(hexID, 16, 64) // no schema has the id 0
			removed = append(removed, id)
			delete(added, id)
		case isSchema:
			schema, err := span.DecodeSchema(bytes.Clone(r.Value))
			if err != nil {
				return err
			}
			if _, again := added[schema.ID()]; !c.isCountNoted && !again && !c.schemas.Has(schema.ID()) {
				c.count++
			}
			added[schema.ID()] = schema
		}
		return l.checkNote(log, key, r.Value)
	}, enough)
}
