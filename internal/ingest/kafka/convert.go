package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/ingest/message"
	"github.com/logplayer/logplayer/internal/ingest/registry"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/span"
)

// A Converter makes mutations of Kafka's records, whether a producer has sent them or a source has read them.
type Converter struct {
	message.Converter
	decoder   *registry.Decoder // nil without a registry
	hasPlaces bool

	fields []message.Field
	// These have the fields' JSON. Neighbouring records often have the same time.
	timestamp, spelled []byte
	lastTime           time.Time
}

// NewConverter returns one for record.KafkaColumns or record.KafkaSourceColumns. The registry may be nil.
func NewConverter(columns []column.Field, schemas *registry.Client) *Converter {
	return &Converter{Converter: message.Converter{Columns: columns}, decoder: schemas.NewDecoder(), hasPlaces: column.Find(columns, "kafka_offset") >= 0}
}

// Mutation returns a record's, which lasts until the next call. Unless its error wraps registry.ErrUnavailable, that is
// why the table refuses the record.
func (c *Converter) Mutation(ctx context.Context, r *kgo.Record) (m span.Mutation, err error) {
	if err := c.spellFields(r); err != nil {
		return c.Refuse(r.Value, c.fields, err)
	}
	table, value := c.Table(), r.Value
	if value == nil && len(table.Key) > 0 {
		return c.tombstone(ctx, r.Key)
	}
	isWrapped := false
	if c.decoder != nil && registry.IsFramed(value) && !c.TakesBytes() {
		value, isWrapped, err = c.decoder.Decode(ctx, value, table.Columns, "value")
		if errors.Is(err, registry.ErrUnavailable) {
			return m, err
		} else if err != nil {
			return c.Refuse(r.Value, c.fields, err)
		}
	} else if registry.IsFramed(value) && len(table.Columns) > 0 && column.Find(table.Columns, "value") < 0 {
		return c.Refuse(value, c.fields, errNoRegistry)
	}
	if isWrapped {
		m, err = c.PutObject(value, c.fields)
	} else {
		m, err = c.Put(value, c.fields)
	}
	// The key is not the mutation's, or a record would replace the last one with that key. It still chooses the shard.
	if r.Key != nil && len(table.Key) == 0 {
		m = m.InPartition(xxhash.Sum64(r.Key))
	}
	return m, err
}

var errNoRegistry = problem.Errorf("it is not JSON, and seems to have a schema registry's framing").Fix("Name the registry with the key `registry`")

// tombstone deletes the row of a table that has a key.
func (c *Converter) tombstone(ctx context.Context, key []byte) (span.Mutation, error) {
	table := c.Table()
	switch {
	case key == nil:
		return c.Refuse(nil, c.fields, errors.New("it has neither a key nor a value"))
	case slices.Equal(table.Key, []string{"kafka_key"}):
		spelled := c.fields[slices.IndexFunc(c.fields, func(f message.Field) bool { return f.Name == "kafka_key" || f.Name == "kafka_key_bytes" })]
		return c.Delete(nil, fmt.Appendf(nil, `{%q:%s}`, spelled.Name, spelled.JSON))
	case c.decoder != nil && registry.IsFramed(key):
		decoded, _, err := c.decoder.Decode(ctx, key, table.Columns, table.Key[0])
		if errors.Is(err, registry.ErrUnavailable) {
			return span.Mutation{}, err
		} else if err != nil {
			return c.Refuse(nil, c.fields, fmt.Errorf("its key: %w", err))
		}
		return c.deleteByText(decoded)
	case !message.IsText(key) || len(key) > limit.Key:
		return c.Refuse(nil, c.fields, errors.New("it is a tombstone, and its key is not the text of the table's key"))
	}
	return c.deleteByText(key)
}

// deleteByText takes an object with the key's columns, or the key itself. A serializer of JSON puts that in quotes.
func (c *Converter) deleteByText(key []byte) (span.Mutation, error) {
	if bytes.HasPrefix(key, []byte("{")) && jsontext.Value(key).IsValid() {
		return c.Delete(nil, key)
	} else if unquoted, err := jsontext.AppendUnquote(nil, key); err == nil {
		key = unquoted
	}
	return c.Delete(key, nil)
}

const (
	noTimestamp = -1
	// timestampHeader keeps a timestamp that no column can hold.
	timestampHeader = "logplayer.timestamp"
)

// spellFields sets the fields of a record. It leaves out the headers if it fails.
func (c *Converter) spellFields(r *kgo.Record) error {
	if cap(c.spelled) > 64<<10 {
		c.spelled = nil
	}
	c.fields, c.spelled = c.fields[:0], c.spelled[:0]
	add := func(name string, spelled []byte) {
		c.fields, c.spelled = append(c.fields, message.Field{Name: name, JSON: spelled[len(c.spelled):]}), spelled
	}
	headers := r.Headers
	switch seconds, millis := r.Timestamp.Unix(), r.Timestamp.UnixMilli(); {
	case millis == noTimestamp:
	case seconds < column.MinSeconds || seconds > column.MaxSeconds: // usually a count of microseconds, and no reason to refuse its record
		headers = append(slices.Clip(headers), kgo.RecordHeader{Key: timestampHeader, Value: strconv.AppendInt(nil, millis, 10)})
	default:
		if c.timestamp == nil || !r.Timestamp.Equal(c.lastTime) {
			c.timestamp, c.lastTime = r.Timestamp.UTC().AppendFormat(c.timestamp[:0], `"2006-01-02T15:04:05.000Z"`), r.Timestamp
		}
		c.fields = append(c.fields, message.Field{Name: "kafka_timestamp", JSON: c.timestamp})
	}
	if c.hasPlaces {
		add("kafka_partition", strconv.AppendInt(c.spelled, int64(r.Partition), 10))
		add("kafka_offset", strconv.AppendInt(c.spelled, r.Offset, 10))
	}
	switch {
	case r.Key == nil:
	case c.hasBinaryKeyColumn():
		add("kafka_key", message.AppendBytes(c.spelled, r.Key))
	case message.IsText(r.Key):
		add("kafka_key", message.AppendText(c.spelled, r.Key))
	default:
		add("kafka_key_bytes", message.AppendBytes(c.spelled, r.Key))
	}
	if len(headers) == 0 {
		return nil
	}
	spelled, err := appendHeaders(c.spelled, headers)
	if err == nil {
		add("kafka_headers", spelled)
	}
	return err
}

func (c *Converter) hasBinaryKeyColumn() bool {
	columns := c.Table().Columns
	for i := len(columns) - 1; i >= 0; i-- { // it is near the end, unless it was declared
		if columns[i].Name == "kafka_key" {
			return columns[i].Kind == column.Binary
		}
	}
	return false
}

func appendHeaders(out []byte, headers []kgo.RecordHeader) ([]byte, error) {
	separator := byte('[')
	for _, h := range headers {
		if !message.IsText([]byte(h.Key)) {
			return nil, fmt.Errorf("the name %.40q of a header is not text", h.Key)
		}
		out, separator = message.AppendText(append(append(out, separator), `{"key":`...), []byte(h.Key)), ','
		switch {
		case h.Value == nil:
		case message.IsText(h.Value):
			out = message.AppendText(append(out, `,"value":`...), h.Value)
		default:
			out = message.AppendBytes(append(out, `,"bytes":`...), h.Value)
		}
		out = append(out, '}')
	}
	return append(out, ']'), nil
}
