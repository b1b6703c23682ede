package record_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/descriptor"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func compile(source, name string) protoreflect.MessageDescriptor {
	resolver := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{"t.proto": source})}
	files := check.Must((&protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolver)}).Compile(context.Background(), "t.proto"))
	message := files[0].Messages().ByName(protoreflect.Name(name))
	return check.Must(record.FindMessage(string(message.FullName()), descriptor.Files(message)))
}

// decode returns a record's row as text, or the error.
func decode(t *testing.T, format record.Format, value []byte) string {
	t.Helper()
	batch := column.NewBatch(format.Columns())
	decoder, err := format.NewDecoder(batch)
	if err == nil {
		err = decoder.Decode(value, batch.AddRow())
	}
	if err != nil {
		return err.Error()
	}
	return showFields(batch.Columns, 0)
}

func showFields(vectors []*column.Vector, slot int) string {
	var items []string
	for _, v := range vectors {
		if v.Valid(slot) {
			items = append(items, v.Name+"="+show(v, slot))
		}
	}
	return "{" + strings.Join(items, " ") + "}"
}

func show(v *column.Vector, slot int) string {
	switch {
	case !v.Valid(slot):
		return "null"
	case v.Kind == column.Struct:
		return showFields(v.Children, slot)
	case !v.Kind.Nested():
		return v.Text(slot)
	}
	var items []string
	entries := map[string]string{}
	for first, n := v.Items(slot); n > 0; first, n = first+1, n-1 {
		if v.Kind == column.Array {
			items = append(items, show(v.Children[0], first))
		} else if v.Children[0].Valid(first) {
			entries[show(v.Children[0], first)] = show(v.Children[1], first)
		}
	}
	return showItems(items, entries)
}

func showItems(items []string, entries map[string]string) string {
	for key, value := range entries {
		items = append(items, key+":"+value)
	}
	if len(entries) > 0 {
		slices.Sort(items)
	}
	return "[" + strings.Join(items, " ") + "]"
}

func showFloat(f float64, bits int) string {
	if math.IsNaN(f) || bits == 64 {
		return fmt.Sprint(f)
	}
	return fmt.Sprint(float32(f))
}
