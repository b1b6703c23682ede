package delta

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/span"
)

// The names of table properties.
const (
	formatProperty     = "logplayer.format"
	fileRetention      = "delta.deletedFileRetentionDuration"
	logRetention       = "delta.logRetentionDuration"
	logCleanup         = "delta.enableExpiredLogCleanup"
	txnRetention       = "delta.setTransactionRetentionDuration"
	checkpointInterval = "delta.checkpointInterval"
	appendOnly         = "delta.appendOnly"
	protectedBefore    = "delta.requireCheckpointProtectionBeforeVersion"
	compactionInterval = "logplayer.compactionInterval"
	enableDeletions    = "delta.enableDeletionVectors"
	// arraysProperty means that PostgreSQL's arrays are arrays here, and not their text.
	arraysProperty = "logplayer.arrays"
)

const (
	day              = 24 * time.Hour
	forever          = time.Duration(math.MaxInt64)
	ntzFeature       = "timestampNtz"
	deletionsFeature = "deletionVectors"
	// protectionFeature is what DROP FEATURE leaves behind. It restricts the cleaning of the log.
	protectionFeature = "checkpointProtection"
)

var (
	// legacyFeatures are what writer version 2 stands for.
	legacyFeatures = []string{"appendOnly", "invariants"}
	implemented    = slices.Concat(legacyFeatures, []string{ntzFeature, protectionFeature, "vacuumProtocolCheck"})
	// droppable are the other features that Delta's DROP FEATURE takes.
	droppable = []string{
		"checkConstraints", "columnMapping", "deletionVectors", "inCommitTimestamp", "typeWidening", "typeWidening-preview", "v2Checkpoint",
	}
	writerVersions = map[int64]string{
		3: "CHECK constraints",
		4: "a change data feed or generated columns",
		5: "column mapping",
		6: "identity columns",
	}

	errUnimplemented = errors.New("which LogPlayer does not implement")
)

// A definition is a table's protocol and metadata. It never changes.
type definition struct {
	*protocol
	*metadata
	columns []column.Field
	// unwritable says why LogPlayer may not write the table.
	unwritable error
}

func define(p *protocol, m *metadata) *definition {
	d := &definition{protocol: p, metadata: m}
	d.unwritable = d.check()
	if d.unwritable != nil {
		d.unwritable = fmt.Errorf("the table %w", d.unwritable)
	}
	return d
}

func (d *definition) check() error {
	if d.protocol == nil || d.metadata == nil {
		return errors.New("has no protocol or no metadata in its log")
	}
	features := slices.Concat(d.ReaderFeatures, d.WriterFeatures)
	features = slices.DeleteFunc(features, func(f string) bool {
		return slices.Contains(implemented, f) || f == deletionsFeature && d.Configuration[rowsProperty] != ""
	})
	slices.Sort(features)
	features = slices.Compact(features)
	switch writer := d.MinWriterVersion; {
	case len(features) > 0:
		return problem.Errorf("has the features %s, %w", strings.Join(features, ", "), errUnimplemented).
			Fix("%s", remedyForFeatures(features))
	case writerVersions[writer] != "":
		return problem.Errorf("needs writer version %d, for %s, %w", writer, writerVersions[writer], errUnimplemented).
			Fix("Use another table")
	case writer > 7 || d.MinReaderVersion == 2 || d.MinReaderVersion > 3:
		return problem.Errorf("needs reader version %d and writer version %d, %w", d.MinReaderVersion, writer, errUnimplemented).
			Fix("Use another table")
	case d.Configuration[txnRetention] != "":
		return problem.Errorf("has the property %s, so it would forget its position and get rows twice", txnRetention).Fix("Unset it")
	case d.Format.Provider != "parquet":
		return fmt.Errorf("keeps its data as %.40q, %w", d.Format.Provider, errUnimplemented)
	}
	t, err := parseType(jsontext.Value(d.SchemaString), nil)
	d.columns = t.Fields
	for _, f := range d.columns {
		k := f.Kind
		unsupported := k.Nested() || k == column.Float || k == column.Double || k == column.Binary
		if unsupported && slices.Contains(d.PartitionColumns, f.Name) {
			return fmt.Errorf("is partitioned by the %v column %q, %w", k, f.Name, errUnimplemented)
		}
	}
	return err
}

func remedyForFeatures(features []string) string {
	for _, feature := range features {
		if !slices.Contains(droppable, feature) {
			return "Use another table"
		}
	}
	return "Drop each with ALTER TABLE … DROP FEATURE, or use another table"
}

// newDefinition keeps history for a day at most. Delta's usual 7 and 30 days would be millions of files
// at a commit or two a second.
func newDefinition() *definition {
	m := &metadata{
		ID: uuid.NewString(), CreatedTime: time.Now().UnixMilli(),
		Configuration: map[string]string{
			formatProperty: "1", arraysProperty: "true", fileRetention: defaultRetention, logRetention: defaultRetention, historyProperty: "auto",
		},
	}
	m.Format.Provider = "parquet"
	return (&definition{protocol: &protocol{MinReaderVersion: 1, MinWriterVersion: 2}, metadata: m}).withoutDataColumns()
}

// withoutDataColumns returns the definition with only the columns that say where a row came from.
func (d *definition) withoutDataColumns() *definition {
	return d.withOnly(record.Metadata...)
}

// withOnly returns the definition with other columns, and with no partitions.
func (d *definition) withOnly(columns ...column.Field) *definition {
	m := *d.without(partitionProperty).metadata
	m.SchemaString, m.PartitionColumns = string(encodeType(column.StructOf(columns...), nil)), nil
	return define(d.protocol, &m)
}

// with returns the definition with some properties, given as pairs of a name and a value. It returns d if that has them.
func (d *definition) with(properties ...string) *definition {
	next := maps.Clone(d.Configuration)
	if next == nil {
		next = map[string]string{}
	}
	for pair := range slices.Chunk(properties, 2) {
		next[pair[0]] = pair[1]
	}
	return d.withConfiguration(next)
}

// without returns the definition less the properties whose names begin with any of the prefixes.
func (d *definition) without(prefixes ...string) *definition {
	next := maps.Clone(d.Configuration)
	for _, prefix := range prefixes {
		maps.DeleteFunc(next, func(name, _ string) bool { return strings.HasPrefix(name, prefix) })
	}
	return d.withConfiguration(next)
}

func (d *definition) withConfiguration(next map[string]string) *definition {
	if maps.Equal(next, d.Configuration) {
		return d
	}
	m := *d.metadata
	m.Configuration = next
	return define(d.protocol, &m)
}

func (p *protocol) hasFeature(feature string) bool { return slices.Contains(p.ReaderFeatures, feature) }

// withFeature returns the protocol with a feature that both readers and writers must know.
func (p *protocol) withFeature(feature string) *protocol {
	writer := p.WriterFeatures
	if p.MinWriterVersion < 7 {
		writer = legacyFeatures
	}
	return &protocol{3, 7, append(slices.Clip(p.ReaderFeatures), feature), append(slices.Clip(writer), feature)}
}

// formatOf returns the format in which the table takes the records of a schema.
func (d *definition) formatOf(schema span.Schema) (record.Format, error) {
	format, err := record.FormatOf(schema)
	if err == nil && d.Configuration[arraysProperty] != "" {
		format = format.WithArrays(schema)
	}
	return format, err
}

func (d *definition) createdByUs() bool { return d.Configuration[formatProperty] != "" }

// withColumns returns a definition that also has the given columns. It returns d if that has them already.
func (d *definition) withColumns(more []column.Field) (*definition, error) {
	columns, err := column.Union(d.columns, more)
	if err != nil || column.Format(columns) == column.Format(d.columns) {
		return d, err
	}
	p, m := d.protocol, *d.metadata
	if column.StructOf(columns...).Has(column.TimestampNTZ) && !p.hasFeature(ntzFeature) {
		if !d.createdByUs() {
			return nil, problem.Errorf("it has a timestamp_ntz, and the table lacks the feature %s", ntzFeature).
				Fix("Add that, if all its readers know it")
		}
		p = p.withFeature(ntzFeature)
	}
	m.SchemaString = string(encodeType(column.StructOf(columns...), jsontext.Value(m.SchemaString)))
	next := define(p, &m)
	return next, next.unwritable
}

// changesSince returns the actions that turn an old definition, which may be nil, into d.
func (d *definition) changesSince(old *definition) (actions []action) {
	if old == nil || d.protocol != old.protocol {
		actions = append(actions, action{Protocol: d.protocol})
	}
	if old == nil || d.metadata != old.metadata {
		actions = append(actions, action{Metadata: d.metadata})
	}
	return actions
}

var units = map[string]time.Duration{
	"microsecond": time.Microsecond, "millisecond": time.Millisecond, "second": time.Second,
	"minute": time.Minute, "hour": time.Hour, "day": day, "week": 7 * day,
}

// duration parses a property such as "interval 7 days". A value that cannot be parsed counts as forever, so that
// nothing is deleted too early.
func (d *definition) duration(property string, fallback time.Duration) (sum time.Duration) {
	words := strings.Fields(strings.TrimPrefix(strings.ToLower(d.Configuration[property]), "interval"))
	if len(words) == 0 {
		return fallback
	}
	for pair := range slices.Chunk(words, 2) {
		n, err := strconv.ParseUint(pair[0], 10, 32)
		unit := units[strings.TrimSuffix(pair[len(pair)-1], "s")]
		if err != nil || unit == 0 || time.Duration(n) > (forever-sum)/unit {
			return forever
		}
		sum += time.Duration(n) * unit
	}
	return sum
}
