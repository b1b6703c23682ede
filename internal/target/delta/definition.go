package delta

import (
	"errors"
	"fmt"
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
)

const (
	day        = 24 * time.Hour
	forever    = time.Duration(math.MaxInt64)
	ntzFeature = "timestampNtz"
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
	features = slices.DeleteFunc(features, func(f string) bool { return slices.Contains(implemented, f) })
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

// newDefinition keeps history for a day. Delta's usual 7 and 30 days would be millions of files
// at a commit or two a second.
func newDefinition() *definition {
	m := &metadata{
		ID: uuid.NewString(), CreatedTime: time.Now().UnixMilli(),
		Configuration: map[string]string{formatProperty: "1", fileRetention: "interval 1 days", logRetention: "interval 1 days"},
	}
	m.Format.Provider = "parquet"
	return (&definition{protocol: &protocol{MinReaderVersion: 1, MinWriterVersion: 2}, metadata: m}).withoutDataColumns()
}

// withoutDataColumns returns the definition with only the columns that say where a row came from.
func (d *definition) withoutDataColumns() *definition {
	m := *d.metadata
	m.SchemaString = string(encodeType(column.StructOf(record.Metadata...), nil))
	return define(d.protocol, &m)
}

func (d *definition) createdByUs() bool { return d.Configuration[formatProperty] != "" }

// withColumns returns a definition that also has the given columns. It returns d if that has them already.
func (d *definition) withColumns(more []column.Field) (*definition, error) {
	columns, err := column.Union(d.columns, more)
	if err != nil || column.Format(columns) == column.Format(d.columns) {
		return d, err
	}
	p, m := d.protocol, *d.metadata
	if column.StructOf(columns...).Has(column.TimestampNTZ) && !slices.Contains(p.ReaderFeatures, ntzFeature) {
		if !d.createdByUs() {
			return nil, problem.Errorf("it has a timestamp_ntz, and the table lacks the feature %s", ntzFeature).
				Fix("Add that, if all its readers know it")
		}
		writer := p.WriterFeatures
		if p.MinWriterVersion < 7 {
			writer = legacyFeatures
		}
		p = &protocol{3, 7, append(slices.Clip(p.ReaderFeatures), ntzFeature), append(slices.Clip(writer), ntzFeature)}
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
