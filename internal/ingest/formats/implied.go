package formats

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/row/column"
)

// Some writers keep a column outside a file's rows, and their readers put it back.

// takesImplied reports whether the file's rows lack a field, and the table has a place for it.
func (r *Reader) takesImplied(name string, options Options) bool {
	if slices.ContainsFunc(r.Columns, func(f column.Field) bool { return column.Fold(f.Name) == column.Fold(name) }) {
		return false
	}
	hasPlace := options.Columns == nil || column.Find(options.Columns, name) >= 0
	if !hasPlace {
		options.Warn(fmt.Sprintf("it has %.100q outside its rows, and the table has no such column", name))
	}
	return hasPlace
}

// imply gives each record one more field.
func (r *Reader) imply(name string, typ column.Type, appendValue func(out []byte, at Place) []byte) {
	next, member := r.next, memberName(name)
	var whole []byte
	r.Columns = append(slices.Clip(r.Columns), column.Field{Name: name, Type: typ})
	r.next = func() (Record, error) {
		record, err := next()
		if err == nil && record.Malformed == nil {
			whole = append(whole[:0], record.Value[:len(record.Value)-1]...)
			whole = append(appendValue(append(appendComma(whole), member...), record.Place), '}')
			record.Value = whole
		}
		return record, err
	}
}

// hiveNull is what a partition's folder has for null.
const hiveNull = "__HIVE_DEFAULT_PARTITION__"

// addFolders reads a path such as orders/region=eu/0.parquet as Hive, Spark, pyarrow and DuckDB do. One value does not
// show a column's type, so it is text unless the table says otherwise. Folders above the path as it was typed count
// only for a table that has their columns.
func (r *Reader) addFolders(options Options) (err error) {
	path := options.Path
	if path != "" && path != "-" && options.Columns != nil {
		path, err = filepath.Abs(path)
		if err != nil {
			return err
		}
	}
	for _, folder := range slices.Backward(strings.Split(filepath.Dir(path), string(filepath.Separator))) {
		name, text, isPartition := strings.Cut(folder, "=")
		name = unescapeFolder(name)
		if !isPartition || name == "" || !utf8.ValidString(name) || !r.takesImplied(name, options) {
			continue
		}
		value, err := spellFolder(unescapeFolder(text), rootDestination(options.Columns).field(name), options.Locale)
		if err != nil {
			return fmt.Errorf("its folder %.100q: %w", folder, err)
		}
		r.imply(name, typeOf(column.String), func(out []byte, _ Place) []byte { return append(out, value...) })
	}
	return nil
}

func spellFolder(text string, to destination, locale Locale) ([]byte, error) {
	switch {
	case text == hiveNull:
		return []byte("null"), nil
	case to.Type == nil || to.is(column.String) || to.is(column.Binary) || !utf8.ValidString(text):
		return textSpeller(to)(nil, []byte(text))
	}
	cell := csvColumn{typ: *to.Type, locale: Locale{DecimalMark: "point", DateOrder: locale.DateOrder}}
	return cell.appendCell(nil, text)
}

// unescapeFolder keeps a % that escapes nothing, as Hive does.
func unescapeFolder(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// addRangeIndex reads the named index that pandas has written as a start and a step. One that does not fit the rows is
// from before they were filtered or partitioned.
func (r *Reader) addRangeIndex(footer parquetFooter, options Options) {
	for _, pair := range footer.Metadata {
		var frame struct {
			Indexes []jsontext.Value `json:"index_columns"`
		}
		var index struct {
			Kind  string `json:"kind"`
			Name  string `json:"name"`
			Start int64  `json:"start"`
			Stop  int64  `json:"stop"`
			Step  int64  `json:"step"`
		}
		if pair.Key != "pandas" || json.Unmarshal([]byte(pair.Value), &frame) != nil || len(frame.Indexes) != 1 || json.Unmarshal(frame.Indexes[0], &index) != nil {
			continue
		}
		switch {
		case index.Kind != "range" || index.Name == "" || index.Step == 0 || !r.takesImplied(index.Name, options):
		case (index.Stop-index.Start+index.Step-int64(cmp.Compare(index.Step, 0)))/index.Step != footer.Rows:
			options.Warn(fmt.Sprintf("its index %.100q is that of a whole frame, and cannot be matched to these rows. Write it after reset_index()", index.Name))
		default:
			r.imply(index.Name, typeOf(column.Long), func(out []byte, at Place) []byte {
				return strconv.AppendInt(out, index.Start+int64(at.Number-1)*index.Step, 10)
			})
		}
	}
}
