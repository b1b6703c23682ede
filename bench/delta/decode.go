package delta

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"buf.build/go/hyperpb"

	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
)

// batchRows is how many records every way decodes before it empties its columns.
const batchRows = 4096

// A way leads from wire bytes to columns.
type way struct {
	name   string
	decode decoder
	reset  func()
}

func productWay(s shape) (way, *column.Batch, error) {
	fields, err := record.ColumnsOf(s.message)
	if err != nil {
		return way{}, nil, err
	}
	batch := column.NewBatch(fields)
	d, err := record.Format{Fields: fields, Message: s.message}.NewDecoder(batch)
	return way{"LogPlayer", func(wire []byte) error { return d.Decode(wire, batch.AddRow()) }, batch.Reset}, batch, err
}

// baselines all fill the same vector, except the last, which fills none.
func baselines(s shape, records [][]byte, out *vector) ([]way, error) {
	compiled, err := profiled(hyperpb.CompileMessageDescriptor(s.message), records)
	return []way{
		{"dynamicpb", dynamic(s.message, out), out.reset},
		{"generated code", s.generated(out), out.reset},
		{"hyperpb", hyper(compiled, plan(s.message, out)), out.reset},
		{"hyperpb, parse alone", hyper(compiled, nil), out.reset},
	}, err
}

// decode runs on one core, which the garbage collector shares.
func (r *run) decode(ctx context.Context) error {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for _, s := range bothShapes {
		if err := r.decodeShape(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) decodeShape(ctx context.Context, s shape) error {
	records, size, err := s.records(batchRows)
	if err != nil {
		return err
	}
	own, _, err := productWay(s)
	if err != nil {
		return err
	}
	others, err := baselines(s, records, new(vectorOf(s.message)))
	if err != nil {
		return err
	}
	ways := append([]way{own}, others...)
	var speeds, allocations []*report.Series
	for _, w := range ways {
		speeds = append(speeds, r.New("decode "+s.name, w.name, "MB/s"))
	}
	for _, w := range ways {
		allocations = append(allocations, r.New("decode "+s.name, w.name, "allocations a record"))
	}
	for round := range 3 * r.Rounds {
		for turn := range ways {
			i := (round + turn) % len(ways)
			perSecond, allocated, err := ways[i].turn(records, r.Decoding)
			if err := cmp.Or(err, context.Cause(ctx)); err != nil {
				return fmt.Errorf("%s: %w", ways[i].name, err)
			}
			speeds[i].Add(usage.Usage{}, perSecond*float64(size)/1e6)
			allocations[i].Add(usage.Usage{}, allocated/batchRows)
		}
	}
	name := "Protobuf to columns, " + s.name
	r.Judge(report.Row{Name: name, Figure: speeds[0].Median, Unit: "MB/s", Aim: report.AtLeast(1000)})
	for i, must := range []report.Bound{report.AtLeast(5), report.AtLeast(1), none} {
		r.ratio(name+" / "+others[i].name, speeds[0], speeds[i+1], must, none)
	}
	r.Judge(report.Row{Name: name + ", allocations", Figure: allocations[0].Median, Unit: "a record", Must: report.Under(0.01)})
	return nil
}

func (w way) batch(records [][]byte) error {
	w.reset()
	for _, wire := range records {
		if err := w.decode(wire); err != nil {
			return err
		}
	}
	return nil
}

// turn returns batches a second and allocations a batch, once an untimed batch has grown the columns.
func (w way) turn(records [][]byte, length time.Duration) (perSecond, allocated float64, err error) {
	if err := w.batch(records); err != nil {
		return 0, 0, err
	}
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	began, batches := time.Now(), 0.0
	for ; batches == 0 || time.Since(began) < length; batches++ {
		if err := w.batch(records); err != nil {
			return 0, 0, err
		}
	}
	took := time.Since(began)
	runtime.ReadMemStats(&after)
	return batches / took.Seconds(), float64(after.Mallocs-before.Mallocs) / batches, nil
}
