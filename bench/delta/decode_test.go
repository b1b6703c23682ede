package delta

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"

	"github.com/logplayer/logplayer/internal/row/column"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestGeneratedCodeIsCurrent(t *testing.T) {
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{ImportPaths: []string{"shapes"}})}
	files, err := compiler.Compile(t.Context(), "shapes.proto")
	must(t, err)
	if !proto.Equal(protodesc.ToFileDescriptorProto(files[0]), protodesc.ToFileDescriptorProto(wide.message.ParentFile())) {
		t.Fatal("shapes.pb.go is not of shapes.proto. Run `make -C bench generate`")
	}
}

// A way that left work out would look faster than it is.
func TestEveryWayDecodesTheSameValues(t *testing.T) {
	for _, s := range bothShapes {
		records, _, err := s.records(200)
		must(t, err)
		own, batch, err := productWay(s)
		must(t, err)
		must(t, own.batch(records))
		var want []string
		rows := make([]int32, len(records))
		for i := range rows {
			rows[i] = int32(i)
		}
		for _, c := range batch.Columns {
			must(t, new(column.Shredder).Shred(c, false, rows, func(leaf column.Leaf) error {
				values := slices.Concat(texts(leaf.U32, func(v uint32) any { return v }), texts(leaf.U64, func(v uint64) any { return v }))
				for i := 0; leaf.Data != nil && i < len(values); i++ {
					values[i] = string(leaf.Bytes(i))
				}
				want = append(want, sorted(values))
				return nil
			}))
		}
		out := vectorOf(s.message)
		ways, err := baselines(s, records, &out)
		must(t, err)
		for _, w := range ways[:len(ways)-1] {
			must(t, w.batch(records))
			if got := out.leaves(); len(got) < s.message.Fields().Len() || !slices.Equal(got, want) {
				t.Errorf("%s, %s:\n%.60q\nLogPlayer:\n%.60q", s.name, w.name, got, want)
			}
		}
	}
}

func (c *vector) leaves() (all []string) {
	for i := range c.fields {
		all = append(all, c.fields[i].leaves()...)
	}
	if all != nil {
		return all
	}
	return []string{sorted(slices.Concat(
		texts(c.ints, func(v int32) any { return uint32(v) }), texts(c.longs, func(v int64) any { return uint64(v) }),
		texts(c.floats, func(v float32) any { return math.Float32bits(v) }), texts(c.doubles, func(v float64) any { return math.Float64bits(v) }),
		c.strings))}
}

func texts[T any](values []T, shown func(T) any) (all []string) {
	for _, v := range values {
		all = append(all, fmt.Sprint(shown(v)))
	}
	return all
}

// sorted hides the order of a map's entries.
func sorted(values []string) string { return fmt.Sprint(slices.Sorted(slices.Values(values))) }
