package delta

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/deletion"
	"github.com/logplayer/logplayer/internal/row/parquetfile"
	"github.com/logplayer/logplayer/internal/row/record"
)

const (
	lastCheckpointName = "_last_checkpoint"
	// checkpointColumns are the fields of an action.
	checkpointColumns = `
		protocol:struct<minReaderVersion:integer, minWriterVersion:integer, readerFeatures:array<string>, writerFeatures:array<string>>,
		metaData:struct<id:string, name:string, description:string, format:struct<provider:string, options:map<string,string>>,
			schemaString:string, partitionColumns:array<string>, configuration:map<string,string>, createdTime:long>,
		txn:struct<appId:string, version:long, lastUpdated:long>,
		add:struct<path:string, partitionValues:map<string,string>, size:long, modificationTime:long, dataChange:boolean,
			stats:string, tags:map<string,string>, deletionVector:` + deletion.Columns + `>,
		remove:struct<path:string, deletionTimestamp:long, dataChange:boolean, extendedFileMetadata:boolean,
			partitionValues:map<string,string>, size:long, deletionVector:` + deletion.Columns + `>`
)

// A lastCheckpoint is the content of _last_checkpoint.
type lastCheckpoint struct {
	Version int64 `json:"version"`
	Size    int   `json:"size"`
}

var classicName = regexp.MustCompile(`^\d{20}\.checkpoint\.(?:\d{10}\.(\d{10})\.)?parquet$`)

func isCheckpoint(name string) bool {
	return strings.Contains(name, ".checkpoint.") && (strings.HasSuffix(name, ".parquet") || strings.HasSuffix(name, ".json"))
}

// listFromCheckpoint lists the log from the checkpoint that _last_checkpoint names. If that is unusable, it lists
// the whole log.
func (t *table) listFromCheckpoint(ctx context.Context) ([]bucket.File, error) {
	data, err := t.bucket.Get(ctx, logPath(lastCheckpointName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var hint lastCheckpoint
	if json.Unmarshal(data, &hint) == nil {
		listed, err := t.bucket.List(ctx, logFolder, "", paddedVersion(hint.Version))
		if err != nil || latestCheckpoint(listed) != nil {
			return listed, err
		}
	}
	return t.bucket.List(ctx, logFolder, "", "")
}

// latestCheckpoint returns the files of the newest checkpoint that has all of its parts.
func latestCheckpoint(listed []bucket.File) []bucket.File {
	parts := map[string][]bucket.File{}
	for _, f := range slices.Backward(listed) {
		if match := classicName.FindStringSubmatch(f.Name); match != nil {
			count, _ := strconv.Atoi(match[1]) // a single-file checkpoint has no count in its name
			key := f.Name[:20] + match[1]
			parts[key] = append(parts[key], f)
			if len(parts[key]) >= count {
				return parts[key]
			}
		}
	}
	return nil
}

func (t *table) readCheckpoint(ctx context.Context, s *snapshot, parts []bucket.File) (err error) {
	s.checkpointed, _ = versionOf(parts[0].Name)
	for _, part := range parts {
		data, err := t.bucket.Get(ctx, logPath(part.Name))
		if err != nil {
			return err
		}
		actions, err := decodeCheckpoint(data)
		if err != nil {
			return fmt.Errorf("%s cannot be read: %w", logPath(part.Name), err)
		}
		s.apply(s.checkpointed, actions)
	}
	s.fileChanges = 0
	// A clean-up may delete later commits before it deletes a checkpoint, so the commit is the better anchor.
	s.anchor, err = t.bucket.Stat(ctx, logPath(commitName(s.checkpointed)))
	if errors.Is(err, fs.ErrNotExist) {
		s.anchor, err = t.bucket.Stat(ctx, logPath(parts[0].Name))
	}
	return err
}

func decodeCheckpoint(data []byte) (actions []action, err error) {
	keys := map[[2]int]string{} // of the map whose values come next, by row and item
	err = parquetfile.Scan(data, func(path []string) parquetfile.Visitor {
		indexes, rest := findActionField(path)
		if indexes == nil {
			return nil
		}
		isKey := len(rest) > 0 && rest[len(rest)-1] == "key"
		return func(row, item int, value any) {
			actions = append(actions, make([]action, max(row+1-len(actions), 0))...)
			switch field := fieldAt(&actions[row], indexes); {
			case field.Kind() == reflect.Slice:
				field.Set(reflect.Append(field, reflect.ValueOf(value)))
			case field.Kind() != reflect.Map:
				field.Set(reflect.ValueOf(value))
			case isKey:
				keys[[2]int{row, item}] = value.(string)
				setItem(field, value.(string), nil)
			default:
				setItem(field, keys[[2]int{row, item}], new(value.(string)))
			}
		}
	})
	return actions, err
}

// findActionField finds the field of an action that a leaf belongs to, and what is left of the leaf's path.
func findActionField(path []string) (indexes []int, rest []string) {
	t := reflect.TypeFor[action]()
	for ; t.Kind() == reflect.Struct; path = path[1:] {
		i := slices.IndexFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool {
			return len(path) > 0 && strings.Split(f.Tag.Get("json"), ",")[0] == path[0] && path[0] != "commitInfo"
		})
		if i < 0 {
			return nil, nil
		}
		indexes, t = append(indexes, i), t.Field(i).Type
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
	}
	return indexes, path
}

// fieldAt returns a field that findActionField has found, and allocates the structs that hold it if necessary.
func fieldAt(a *action, indexes []int) reflect.Value {
	field := reflect.ValueOf(a)
	for _, i := range indexes {
		if field.Kind() == reflect.Pointer && field.IsNil() {
			field.Set(reflect.New(field.Type().Elem()))
		}
		field = reflect.Indirect(field).Field(i)
	}
	return field
}

func setItem(field reflect.Value, key string, value *string) {
	if field.IsNil() {
		field.Set(reflect.MakeMap(field.Type()))
	}
	if m, ok := field.Interface().(map[string]*string); ok {
		m[key] = value
	} else if value != nil {
		field.Interface().(map[string]string)[key] = *value
	}
}

// checkpointDue spaces checkpoints further apart as they grow, so that their cost per commit is bounded. One comes
// sooner if commits change so many files that a reader would take far longer over them than over a checkpoint.
func (s *snapshot) checkpointDue() bool {
	interval, err := strconv.Atoi(s.definition.Configuration[checkpointInterval])
	if err != nil {
		size := len(s.files) + len(s.tombstones)
		interval = max(100, size/200)
		if s.fileChanges > max(2000, 2*size) {
			interval = 1
		}
	}
	return s.version-s.checkpointed >= int64(max(interval, 1))
}

// state returns the actions of a checkpoint.
func (s *snapshot) state() []action {
	s.expireTombstones()
	p := *s.definition.protocol
	if p.MinWriterVersion == 7 && p.WriterFeatures == nil {
		p.WriterFeatures = []string{}
	}
	if p.MinReaderVersion == 3 && p.ReaderFeatures == nil {
		p.ReaderFeatures = []string{}
	}
	actions := []action{{Protocol: &p}, {Metadata: s.definition.metadata}}
	for _, t := range s.txns {
		actions = append(actions, action{Txn: t})
	}
	for _, a := range s.files {
		actions = append(actions, action{Add: a})
	}
	for _, r := range s.tombstones {
		if !s.has(r.Path, r.Deleted) { // a RESTORE may have brought it back
			actions = append(actions, action{Remove: r})
		}
	}
	return actions
}

func writeCheckpoint(ctx context.Context, files bucket.Bucket, version int64, actions []action) error {
	fields, err := column.ParseList(checkpointColumns)
	if err != nil {
		return err
	}
	batch := column.NewBatch(fields)
	decoder, err := record.Format{Fields: fields}.NewDecoder(batch)
	for i := 0; err == nil && i < len(actions); i++ {
		err = decoder.Decode(mustMarshal(actions[i]), batch.AddRow())
	}
	if err != nil {
		return err
	}
	file, err := new(parquetfile.Writer).Write(batch, batch.Columns, nil)
	if err != nil {
		return err
	}
	err = files.Create(ctx, logPath(paddedVersion(version)+".checkpoint.parquet"), file.Data)
	if errors.Is(err, fs.ErrExist) {
		return nil // whoever wrote it updates _last_checkpoint
	} else if err != nil {
		return err
	}
	return files.Replace(ctx, logPath(lastCheckpointName), mustMarshal(lastCheckpoint{version, len(actions)}))
}
