package delta

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logplayer/logplayer/internal/driver/bucket"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/shard/shardtest"
	"github.com/logplayer/logplayer/span"
)

// oneTable hides that a store migrates, since the kit's migrations are of several tables.
type oneTable struct{ *Store }

func (oneTable) Abilities() span.Abilities { return span.Abilities{} }

func TestATableOfPresentRowsPassesTheKit(t *testing.T) {
	files := newMemory()
	check.OK(t, shardtest.Check(t.Context(), shardtest.Options[oneTable]{
		Open: func(context.Context) (oneTable, error) {
			return oneTable{Open(files, Options{Latest: true}, quiet)}, nil
		},
		Crash:  oneTable.Close,
		Keys:   func(context.Context, oneTable) ([]string, error) { return texts(files, "_key") },
		Bad:    span.Put("shardtest", nil, []byte{0xff}),
		Shared: true,
	}))
}

// A model is what a table should hold, by key. With no key, equal rows are under different ones.
type model struct {
	*mathrand.Rand
	schema span.Schema
	rows   map[int][2]int
}

func (m *model) change() (mutations []span.Mutation) {
	value := func(row [2]int) string { return fmt.Sprintf(`{"id":%d,"n":%d}`, row[0], row[1]) }
	for range 1 + m.IntN(30) {
		key := m.IntN(200)
		old, exists := m.rows[key]
		isKeyless, deletes := len(m.schema.Key()) == 0, m.IntN(4) == 0
		if exists && (isKeyless || deletes) {
			mutations = append(mutations, deleteOf(m.schema, value(old)))
			delete(m.rows, key)
		}
		if !deletes {
			m.rows[key] = [2]int{map[bool]int{false: key, true: key % 20}[isKeyless], m.IntN(3)}
			mutations = append(mutations, put(m.schema, value(m.rows[key])))
		}
	}
	return mutations
}

func (m *model) texts() (rows []string) {
	for _, row := range m.rows {
		rows = append(rows, fmt.Sprintf("id=%d n=%d", row[0], row[1]))
	}
	slices.Sort(rows)
	return rows
}

// failing makes some writes fail, before or after they take effect.
func failing(files bucket.Bucket, fails *atomic.Bool) bucket.Bucket {
	return hooked{files, func(_ string, create func() error) error {
		switch n := mathrand.IntN(30); {
		case !fails.Load() || n > 2:
			return create()
		case n == 0:
			return context.DeadlineExceeded
		case n == 1:
			return errors.Join(create(), context.DeadlineExceeded)
		}
		return errors.Join(create(), fs.ErrExist)
	}}
}

func TestATableEqualsItsSourceThroughFailuresAndCompactions(t *testing.T) {
	for _, id := range []string{"*1:id:integer", "1:id:integer"} {
		for _, c := range []struct {
			vectors     bool
			partitionBy Partitioning
		}{{false, nil}, {true, nil}, {false, Partitioning{{column: "n"}}}, {true, Partitioning{{column: "n"}}}} {
			t.Run(fmt.Sprint(id, c), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var fails atomic.Bool
					f := newFeeder(t, failing(newMemory(), &fails), "", Options{Latest: true, PartitionBy: c.partitionBy})
					m := &model{mathrand.New(mathrand.NewPCG(1, 2)), f.source("t", id, "2:n:integer"), map[int][2]int{}}
					f.commit(put(m.schema, `{"id":-1}`), deleteOf(m.schema, `{"id":-1}`))
					if c.vectors {
						f.useVectors()
					}
					fails.Store(true)
					for step := range 100 {
						for range 1 + m.IntN(3) {
							f.entries = append(f.entries, m.change())
						}
						for rejection, err := f.deliver(len(f.entries)); rejection != nil || err != nil; rejection, err = f.deliver(len(f.entries)) {
							check.Equal(t, rejection, nil)
							if m.IntN(2) == 0 {
								f.reopen()
							}
						}
						if step%10 == 9 {
							f.has(m.texts()...)
						}
						time.Sleep(time.Duration(m.IntN(2)) * 5 * time.Second)
					}
					now := latest(f.files)
					check.Equal(t, now.definition.hasFeature(deletionsFeature), c.vectors)
					check.Equal(t, now.rows, int64(len(m.rows)))
				})
			})
		}
	}
}

// large returns puts of rows that each take about a kilobyte in a file.
func large(schema span.Schema, from, to int) (mutations []span.Mutation) {
	for id := from; id < to; id++ {
		var text strings.Builder
		for range 40 {
			text.WriteString(rand.Text())
		}
		mutations = append(mutations, put(schema, fmt.Sprintf(`{"id":%d,"text":%q}`, id, text.String())))
	}
	return mutations
}

func idsIn(files bucket.Bucket) (ids []int) {
	for _, row := range rowsIn(files) {
		var id int
		check.Must(fmt.Sscanf(row, "id=%d", &id))
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return ids
}

func TestOnlyASmallTableIsRewritten(t *testing.T) {
	f := newLatest(t)
	schema := f.source("t", "*1:id:integer", "2:text:text")
	f.commit(large(schema, 0, 3000)...)
	f.commit(large(schema, 5, 6)...)
	check.Equal(t, []any{len(latest(f.files).files), latest(f.files).definition.MinReaderVersion}, []any{1, int64(1)})

	f.commit(large(schema, 3000, 6000)...)
	before := latest(f.files)
	f.commit(large(schema, 5, 6)...)
	after := latest(f.files)
	check.Equal(t, after.definition.ReaderFeatures, []string{deletionsFeature})
	check.Equal(t, after.bytes-before.bytes < 10<<10 && after.bytes > before.bytes, true)
	for path := range before.files {
		check.Equal(t, after.files[path] != nil, true)
	}
	check.Equal(t, len(idsIn(f.files)), 6000)
}

func TestRowsThatAreDeletedDuringAPurgeStayDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var holds atomic.Bool
		release := make(chan struct{})
		f := newFeeder(t, hooked{newMemory(), func(name string, create func() error) error {
			if strings.HasSuffix(name, ".parquet") && holds.CompareAndSwap(true, false) {
				<-release
			}
			return create()
		}}, "", Options{Latest: true})
		schema := f.source("t", "*1:id:integer", "2:text:text")
		f.commit(large(schema, 0, 3000)...)
		f.commit(large(schema, 3000, 6000)...)
		deleteEach := func(step, rest int) {
			var deletes []span.Mutation
			for id := rest; id < 6000; id += step {
				deletes = append(deletes, deleteOf(schema, fmt.Sprintf(`{"id":%d}`, id)))
			}
			f.commit(deletes...)
		}
		holds.Store(true)
		deleteEach(3, 0)
		synctest.Wait()
		old := slices.Collect(maps.Keys(latest(f.files).files))
		deleteEach(100, 1)
		close(release)
		synctest.Wait()

		var want []int
		for id := range 6000 {
			if id%3 != 0 && id%100 != 1 {
				want = append(want, id)
			}
		}
		check.Equal(t, idsIn(f.files), want)
		now := latest(f.files)
		check.Equal(t, []bool{len(now.files) == 1, now.files[old[0]] == nil, now.files[old[1]] == nil}, []bool{true, true, true})
	})
}

func TestACopyIsUnseenUntilItEndsAndOutlastsRestartsAndCleanups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newLatest(t)
		old, next := f.source("t", "*1:id:integer", "2:a:integer"), f.source("t", "*1:id:bigint", "3:b:text")
		f.commit(put(old, `{"id":1,"a":1}`))
		f.commit(span.Alter(next, span.Alteration{Kind: span.BeginCopy}), put(next, `{"id":9,"b":"of a copy that begins again"}`).AsCopied(span.RepairCopy))
		f.commit(span.Alter(next, span.Alteration{Kind: span.BeginCopy}))
		for i := range 3 * keptVersions {
			f.commit(put(next, fmt.Sprintf(`{"id":%d,"b":"%d"}`, i%3, i)).InCopy(span.RepairCopy), put(next, fmt.Sprintf(`{"id":%d}`, i+10)).AsCopied(span.RepairCopy),
				deleteOf(next, fmt.Sprintf(`{"id":%d}`, i+9)).InCopy(span.RepairCopy))
			time.Sleep(time.Second)
			if i%100 == 0 {
				f.reopen()
			}
		}
		f.has("a=1 id=1")
		f.commit(span.Alter(next, span.Alteration{Kind: span.EndCopy}), put(next, `{"id":0,"b":"after"}`))
		f.has("b=298 id=1", "b=299 id=2", "b=after id=0", "id=309")
		check.Equal(t, f.columns(), "id:long,b:string")
		check.Equal(t, latest(f.files).definition.MinReaderVersion, 1)

		time.Sleep(2 * day)
		check.Equal(t, len(dataFiles(f.files)), len(latest(f.files).files))
		check.Equal(t, len(check.Must(f.files.List(t.Context(), "", "deletion", ""))), 0)
	})
}

func TestACopyWhoseFilesAreVacuumedNeverShows(t *testing.T) {
	f := newLatest(t)
	schema := f.source("t", "*1:id:integer")
	f.refuses(put(schema, `{"id":1}`).AsCopied(span.AskedCopy), "missed the copy's beginning", "target reseed")
	f.commit(span.Alter(schema, span.Alteration{Kind: span.BeginCopy}), put(schema, `{"id":1}`).AsCopied(span.AskedCopy))
	for _, file := range dataFiles(f.files) {
		check.OK(t, f.files.Delete(t.Context(), file.Name))
		f.refuses(span.Alter(schema, span.Alteration{Kind: span.EndCopy}), "VACUUM", "target reseed")
	}
}

func TestMigrationsAreFollowed(t *testing.T) {
	f := newLatest(t)
	schema := f.source("t", "*1:id:integer", "2:a:numeric(10,2)", "3:b:text", "4:till:date")
	alter := func(a span.Alteration, table string, columns ...string) span.Mutation {
		a.Before, schema = schema, f.source(table, columns...)
		return span.Alter(schema, a)
	}
	f.commit(put(schema, `{"id":1,"a":1.50,"b":"sad","till":"infinity"}`), put(schema, `{"id":2,"a":"NaN","b":"ok"}`), put(schema, `{"id":3}`))
	f.useVectors()
	f.commit(deleteOf(schema, `{"id":3}`))
	f.has("_rescued={'a':'NaN'} b=ok id=2", "_rescued={'till':'infinity'} a=1.50 b=sad id=1")

	before := latest(f.files).files
	f.commit(alter(span.Alteration{Defaults: []byte(`{"c":null}`)}, "t", "*1:id:integer", "2:a:numeric(10,2)", "3:b:text", "4:till:date", "5:c:text"))
	check.Equal(t, latest(f.files).files, before)

	f.commit(put(schema, `{"id":4,"c":"dropped"}`),
		alter(span.Alteration{Defaults: []byte(`{"c":"{7,NULL}"}`), Relabels: []span.Relabel{{Column: "a", From: "sad", To: "blue"}}},
			"u", "*1:key:integer", "2:b:numeric", "3:a:text", "4:valid till:date", "6:c:integer[]"),
		span.Alter(f.source("t", "*1:id:integer"), span.Alteration{Kind: span.DropTable}),
		put(schema, `{"key":4,"a":"later"}`))
	const array = `c=\x01\belement\a\x01\x00`
	f.has("_rescued={'valid till':'infinity'} a=blue b=1.50 "+array+" key=1", "a=later key=4", "a=ok b=NaN "+array+" key=2")
	check.Equal(t, f.columns(), "key:integer,b:string,a:string,valid_till:date,c:array<integer>,_rescued:string")

	f.refuses(put(f.source("u", "*1:key:integer"), `{"key":1}`), "its columns are key:integer", "target reseed")
	f.refuses(put(f.source("v", "*1:key:integer"), `{"key":1}`), `the present rows of "u"`, "{schema} and {table}")
	f.refuses(span.Alter(f.source("v"), span.Alteration{Before: f.source("w")}), `it was called "w"`, "target reseed")
}

func TestKeysThatDeltaCannotHoldStayApart(t *testing.T) {
	f := newLatest(t)
	schema := f.source("t", "*1:a/b:date", "*2:tags:text[]", "3:n:integer")
	row := func(date, tags string, n int) span.Mutation {
		return put(schema, fmt.Sprintf(`{"a/b":%q,"tags":%q,"n":%d}`, date, tags, n))
	}
	for n := range 2 {
		f.commit(row("infinity", "{}", n), row("-infinity", "{}", n), row("infinity", "{NULL}", n), row("infinity", `{"NULL"}`, n),
			row("2026-01-01", "{{a},{b}}", n), row("2026-01-01", "{{a},{c}}", n))
		f.reopen()
	}
	rows := rowsIn(f.files)
	check.Equal(t, []int{len(rows), strings.Count(strings.Join(rows, ""), " n=1")}, []int{6, 6})
}

func TestRecordsAreKeptByTheirKeys(t *testing.T) {
	keyed := func(m span.Mutation, key string) span.Mutation { return m.WithKey([]byte(key)) }
	f := newLatest(t)
	f.commit(span.Put("t", []byte("a"), []byte("1")), span.Put("t", []byte(""), []byte("2")), span.Put("t", nil, []byte("3")), span.Put("t", nil, []byte("3")))
	f.commit(span.Put("t", []byte("a"), []byte("4")), span.Delete("t", []byte("")), span.Delete("t", []byte("absent")))
	f.has("_key=a _value=4", "_value=3", "_value=3")
	f.refuses(span.Add("t", []byte("a"), 1), "takes no add")

	f = newLatest(t)
	schema := f.registered("t", "site:string,n:long,note:string", "site", "n")
	f.commit(keyed(put(schema, `{"site":"a","n":1}`), `["a",1]`), keyed(put(schema, `{"site":"a","n":2}`), `["a",2]`))
	f.reopen()
	more := f.registered("t", "site:string,n:long,note:string,more:boolean", "site", "n")
	f.commit(span.Delete("t", []byte(`["a",1]`)).WithSchema(schema.ID()), keyed(put(more, `{"site":"a","n":2,"more":true}`), `["a",2]`))
	f.has("more=true n=2 site=a")
	check.Equal(t, f.columns(), "site:string,n:long,note:string,more:boolean")
}

func TestATableGoesOnThroughItsDropAndAnotherKeyAndTypes(t *testing.T) {
	f := newLatest(t)
	f.commit(span.Put("t", []byte("1"), []byte("early")))
	first, second := f.registered("t", "id:integer,zip:long", "id"), f.registered("t", "id:long,zip:boolean,name:string", "name")
	f.commit(put(first, `{"id":1,"zip":8000}`).WithKey([]byte("1")), put(first, `{"id":2}`).WithKey([]byte("2")))
	f.commit(span.Put("t", nil, []byte("while it is dropped")), span.Put("t", nil, []byte("while it is dropped")))
	check.Error(t, f.CheckTable(t.Context(), second, false), `"id" is integer in the table`)
	check.OK(t, f.CheckTable(t.Context(), second, true))
	f.commit(put(second, `{"id":3,"name":"a"}`).WithKey([]byte("a")))
	f.reopen()
	f.commit(put(second, `{"id":4,"zip":true,"name":"a"}`).WithKey([]byte("a")))
	f.has("_value=while it is dropped", "_value=while it is dropped", "id=1 zip=8000", "id=2", "id=4 name=a zip=true")
	check.Equal(t, f.columns(), "_value:string,_key:string,id:long,zip_before_4:long,zip:boolean,name:string")
}

func TestASmallTableThatChangesOftenStopsBeingRewritten(t *testing.T) {
	files := newMemory()
	f := newFeeder(t, files, "", Options{Latest: true, History: day})
	schema := f.source("t", "*1:id:integer", "2:text:text")
	f.commit(large(schema, 0, 3500)...)
	for id := range 40 {
		f.commit(large(schema, id, id+1)...)
	}
	_, bytes := files.size()
	check.Equal(t, bytes < maxReplaced+3*smallTable, true)
	check.Equal(t, latest(files).definition.ReaderFeatures, []string{deletionsFeature})
}

func TestACopyMergesItsFiles(t *testing.T) {
	f := newLatest(t, "n")
	schema := f.source("t", "*1:id:integer", "2:n:integer")
	f.commit(span.Alter(schema, span.Alteration{Kind: span.BeginCopy}))
	for i := range 2*minMerged + 1 {
		f.commit(put(schema, fmt.Sprintf(`{"id":%d,"n":0}`, i)).AsCopied(span.AskedCopy), put(schema, fmt.Sprintf(`{"id":%d,"n":1}`, -i-1)).AsCopied(span.AskedCopy))
	}
	f.commit(span.Alter(schema, span.Alteration{Kind: span.EndCopy}))
	check.Equal(t, []int{len(latest(f.files).files), len(rowsIn(f.files))}, []int{6, 66})
}

func TestATableChangesWhatItHoldsOnlyByAReseed(t *testing.T) {
	f := newFeeder(t, newMemory(), "", Options{})
	m := span.Put("t", []byte("k"), []byte("v"))
	for _, want := range []string{"_key=k _op=put _table=t _value=v", "_key=k _value=v", "_key=k _op=put _table=t _value=v"} {
		f.commit(m)
		f.has(want)
		f.options.Latest = !f.options.Latest
		f.reopen()
		f.refuses(m, "the target's `rows` asks for", "target reseed")
		at := spantest.At(uint64(len(f.entries)))
		check.OK(t, f.Empty(t.Context(), "main", span.Move(at, at)))
	}
}

func TestASourcesCopyDoesNotRemoveAnotherLogsRows(t *testing.T) {
	f := newLatest(t)
	schema := f.source("t", "*1:id:integer")
	f.entries = [][]span.Mutation{{put(schema, `{"id":1}`)}}
	first := f.spanOf(0, 1)
	check.OK(t, f.Apply(t.Context(), "other", check.Must(span.Decode(span.Position{}, first.To(), first.Bytes())).WithSchemas(f.schemas)))
	f.entries = nil
	f.refuses(span.Alter(schema, span.Alteration{Kind: span.BeginCopy}), "rows from the log other")
}
