package delta

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
)

// ReadColumns returns the columns of any engine's table, without LogPlayer's own. The place is a folder, or a target's URL.
func ReadColumns(ctx context.Context, place string) (_ []column.Field, err error) {
	t := &table{bucket: bucket.Folder(strings.TrimPrefix(place, "delta://"))}
	if url, onS3 := strings.CutPrefix(place, "delta+"); onS3 {
		s3, err := bucket.ParseS3(url)
		if err != nil {
			return nil, err
		}
		t.bucket, err = s3.Open()
		if err != nil {
			return nil, err
		}
	}
	if err := t.load(ctx); err != nil {
		return nil, err
	}
	if t.definition == nil || t.definition.metadata == nil {
		return nil, fmt.Errorf("it is no Delta table, since it has no %s", logFolder)
	}
	row, err := parseType(jsontext.Value(t.definition.SchemaString), nil)
	if err != nil {
		return nil, fmt.Errorf("the table %w", err)
	}
	return slices.DeleteFunc(row.Fields, func(f column.Field) bool { return record.IsReserved(f.Name) }), nil
}
