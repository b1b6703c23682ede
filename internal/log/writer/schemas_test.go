package writer

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/disktest"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

type neverFull struct{}

func (neverFull) CheckSize(span.Transaction) error                    { return nil }
func (neverFull) WithRoom(_ rpc.Batch, add func() error) error        { return add() }
func (neverFull) UntilRoom(_ context.Context, try func() error) error { return try() }

type rig struct {
	*Writer
	t    *testing.T
	disk *disktest.Disk
	wal  *wal.Log
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, disk: disktest.New(1)}
	r.restart()
	return r
}

func (r *rig) restart() {
	r.disk.CutPower()
	r.wal = check.Must(wal.Open(wal.Options{Retain: time.Hour, Env: disk.Env{Folder: r.disk.Folder()}}))
	r.Writer = check.Must(Open(Options{Storage: r.wal, Space: neverFull{}, MaxProducerBytes: MaxProducerBytes}))
}

// trim deletes every entry.
func (r *rig) trim() {
	end := r.Info().End
	check.OK(r.t, r.wal.Trim(end.Index(), 1<<40))
	check.Equal(r.t, r.Info().Base, end)
}

func (r *rig) put(schema span.Schema) error {
	t := check.Must(span.NewTransaction(span.Put("t", nil, nil).WithSchema(schema.ID())))
	_, _, err := r.AppendOnce(r.t.Context(), "", 0, rpc.Transaction{Transaction: t})
	return err
}

func (r *rig) keeps(schemas ...span.Schema) (kept []bool) {
	check.OK(r.t, r.Maintain())
	for _, schema := range schemas {
		kept = append(kept, r.KnownSchemas().Has(schema.ID()))
	}
	return kept
}

func version(table string, n int) span.Schema {
	return check.Must(span.NewSchema(table, []span.Column{{Name: fmt.Sprintf("c%05d", n), LogicalType: "long"}}, nil))
}

func TestWhatKeepsASchema(t *testing.T) {
	r := newRig(t)
	fields := check.Must(column.ParseList("a:long,b:long"))
	first, _, err := r.CreateTable(record.Table{Name: "registered", Columns: fields[:1]})
	check.OK(t, err)
	second, _, err := r.CreateTable(record.Table{Name: "registered", Columns: fields})
	check.OK(t, err)
	all := []span.Schema{first, second, version("t", 1), version("t", 2), version("inline", 1), version("no/id", 1), version("t", 3), version("t", 4)}
	check.Must(r.ReserveSchemas(all[6]))
	release := check.Must(r.ReserveSchemas(all[2:]...))
	check.OK(t, r.SetSourceState("new", map[string][]byte{"t": fmt.Appendf(nil, `{"schema":%d,"shown":%d}`, all[2].ID(), all[3].ID())}))
	check.OK(t, r.SetSourceState("released", map[string][]byte{"": []byte(`{"format":1,"tables":{"inline":{"shape":{}}}}`), "no/id": []byte(`{}`)}))
	release()
	check.Equal(t, r.keeps(all...), []bool{true, true, true, true, true, true, true, false})

	r.restart()
	check.Equal(t, r.keeps(all...), []bool{true, true, true, true, true, true, false, false})

	check.OK(t, r.SetSourceState("new", map[string][]byte{"t": fmt.Appendf(nil, `{"schema":%d}`, all[2].ID())}))
	check.OK(t, r.SetSourceState("released", map[string][]byte{"": []byte(`{"format":2}`), "no/id": nil}))
	check.Equal(t, r.keeps(all...), []bool{true, true, true, false, false, false, false, false})

	check.Error(t, r.put(all[3]), "the log has no schema")
	check.Error(t, r.SetSourceState("new", map[string][]byte{"t": fmt.Appendf(nil, `{"schema":%d}`, all[3].ID())}), "the log has no schema")
}

func TestAnEntryAfterTheMarkKeepsItsSchema(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		r, schema := newRig(t), version("t", 1)
		release := check.Must(r.ReserveSchemas(schema))
		check.OK(t, r.put(schema))
		release()
		check.Equal(t, r.keeps(schema), []bool{true})
		r.trim()
		check.OK(t, r.put(schema))
		if restarts {
			r.restart()
		}
		check.Equal(t, r.keeps(schema), []bool{true})
		r.trim()
		check.Equal(t, r.keeps(schema), []bool{false})
	}
}

func TestSchemasAreCollectedBeforeOneIsRefused(t *testing.T) {
	r := newRig(t)
	r.use.maxBytes = 3 * len(version("t", 0).Bytes())
	for n := range 3 {
		release := check.Must(r.ReserveSchemas(version("t", n)))
		check.OK(t, r.put(version("t", n)))
		release()
	}
	_, err := r.ReserveSchemas(version("t", 3))
	check.Error(t, err, "reached their limit")
	r.trim()
	check.Must(r.ReserveSchemas(version("t", 0), version("t", 3), version("t", 4)))
	check.Equal(t, r.keeps(version("t", 0), version("t", 1), version("t", 3)), []bool{true, false, true})
}

// The cost is counted in bytes allocated, which do not depend on the machine's load.
func TestCollectingTakesLinearWork(t *testing.T) {
	cost := func(tables int) float64 {
		r := newRig(t)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for n := range 2 {
			schemas, states := []span.Schema(nil), map[string][]byte{}
			for i := range tables {
				schemas = append(schemas, version(fmt.Sprint("t", i), n))
				states[schemas[i].Table()] = fmt.Appendf(nil, `{"schema":%d}`, schemas[i].ID())
			}
			release := check.Must(r.ReserveSchemas(schemas...))
			for _, schema := range schemas {
				check.Must(r.ReserveSchemas(schema))()
			}
			check.OK(t, r.SetSourceState("s", states))
			release()
			check.OK(t, r.Maintain())
		}
		runtime.ReadMemStats(&after)
		check.Equal(t, len(slices.Collect(r.KnownSchemas().All())), tables)
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	if usual, tenfold := cost(1000), cost(10_000); tenfold > 20*usual {
		t.Errorf("ten times the tables cost %.0f times as much", tenfold/usual)
	}
}
