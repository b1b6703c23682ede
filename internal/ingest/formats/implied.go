package formats

import (
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/row/column"
)

// Some writers keep a column outside a file's rows, and their readers put it back.

// imply gives each record a field that the file lacks, unless the table has no place for it.
func (r *Reader) imply(name string, typ column.Type, options Options, appendValue func(out []byte, at Place) []byte) {
	switch {
	case slices.ContainsFunc(r.Columns, func(f column.Field) bool { return column.Fold(f.Name) == column.Fold(name) }):
		return
	case options.Columns != nil && column.Find(options.Columns, name) < 0:
		if options.Warn != nil {
			options.Warn(fmt.Sprintf("it has %.100q outside its rows, and the table has no such column", name))
		}
		return
	}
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
// show a column's type, so it is text unless the table says otherwise.
func (r *Reader) addFolders(options Options) error {
	folders := strings.Split(filepath.Dir(options.Path), string(filepath.Separator))
	for _, folder := range slices.Backward(folders) {
		name, text, isPartition := strings.Cut(folder, "=")
		if !isPartition || name == "" {
			continue
		}
		name, text = unescapeFolder(name), unescapeFolder(text)
		cell, value := csvColumn{typ: typeOf(column.String), locale: Locale{DecimalMark: "point", DateOrder: options.Locale.DateOrder}}, []byte("null")
		if i := column.Find(options.Columns, name); i >= 0 {
			cell.typ = options.Columns[i].Type
		}
		if _, err := appendText(nil, []byte(name+"="+text)); err != nil {
			return fmt.Errorf("its folder: %w", err)
		}
		if text != hiveNull {
			var err error
			if value, err = cell.appendCell(nil, text); err != nil {
				return fmt.Errorf("its folder %.100q: %w", folder, err)
			}
		}
		r.imply(name, typeOf(column.String), options, func(out []byte, _ Place) []byte { return append(out, value...) })
	}
	return nil
}

// unescapeFolder keeps a % that escapes nothing, as Hive does.
func unescapeFolder(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// addRangeIndex reads the named index that pandas has written as a start and a step. As in pandas, one that does not
// fit the rows is from before the file was filtered, and does not count.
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
		if index.Kind == "range" && index.Name != "" && index.Step != 0 && (index.Stop-index.Start+index.Step-max(min(index.Step, 1), -1))/index.Step == footer.Rows {
			r.imply(index.Name, typeOf(column.Long), options, func(out []byte, at Place) []byte {
				return strconv.AppendInt(out, index.Start+int64(at.Number-1)*index.Step, 10)
			})
		}
	}
}
