package delta

import (
	"cmp"
	"context"
	_ "embed" // for the script
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/report"
	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/span"
)

//go:embed latest.py
var latestScript string

const (
	// updateRate is the rows a second of a paced load, which come in transactions of pacedRows.
	updateRate, pacedRows = 5000, 50
	mergedRows            = 10_000
	orderColumns          = "id:long,step:long,customer:integer,amount:decimal(10,2),status:string,at:timestamp(us),token:string"
)

// orders is a large table of present rows. Each row has the number of the step that last wrote it.
type orders struct {
	table    string
	producer *client.Producer
	random   *rand.Rand
	steps    []int32 // by id
	step     int32
}

// write appends one transaction that puts some rows, and returns them as JSON Lines.
func (o *orders) write(ctx context.Context, ids []int) (lines []byte, err error) {
	o.step++
	mutations := make([]span.Mutation, len(ids))
	lines = make([]byte, 0, 200*len(ids))
	for i, id := range ids {
		start := len(lines)
		lines = fmt.Appendf(lines, `{"id":%d,"step":%d,"customer":%d,"amount":"%d.%02d","status":"%s","at":"%s","token":"%016x%016x"}`+"\n",
			id, o.step, o.random.IntN(1e6), o.random.IntN(1e4), o.random.IntN(100), words[o.random.IntN(4)],
			time.UnixMicro(1_750_000_000e6+o.random.Int64N(1e13)).UTC().Format(time.RFC3339Nano), o.random.Uint64(), o.random.Uint64())
		mutations[i], o.steps[id] = span.Put(tableName, nil, lines[start:len(lines)-1]), o.step
	}
	_, err = o.producer.Append(ctx, mutations...)
	return lines, err
}

// randomIDs returns no id twice, since a merge refuses that.
func (o *orders) randomIDs(n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = o.random.IntN(len(o.steps))
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	o.random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	return ids
}

// flood writes rows as fast as the table takes them.
func (o *orders) flood(ctx context.Context, rows int, next func(done, n int) []int) error {
	for done := 0; done < rows; done += 1000 {
		if _, err := o.write(ctx, next(done, min(1000, rows-done))); err != nil {
			return err
		}
		if done%1_000_000 == 0 { // so that the log stays small
			if err := o.producer.Wait(ctx); err != nil {
				return err
			}
		}
	}
	return o.producer.Wait(ctx)
}

func (o *orders) pace(ctx context.Context, lasting time.Duration) error {
	pacer, err := clock.NewPacer(updateRate / pacedRows)
	if err != nil {
		return err
	}
	defer pacer.Close()
	for began := time.Now(); time.Since(began) < lasting && err == nil; {
		_, err = pacer.Wait()
		if err == nil {
			_, err = o.write(ctx, o.randomIDs(pacedRows))
		}
	}
	return cmp.Or(err, o.producer.Wait(ctx))
}

func (o *orders) arguments(what string, more ...string) []string {
	sum := 0
	for _, step := range o.steps {
		sum += int(step)
	}
	return append([]string{o.table, strconv.Itoa(len(o.steps)), strconv.Itoa(sum), what}, more...)
}

// latest updates a large table of present rows at random: first beside deltalake's merge, and then for long before a scan.
func (r *run) latest(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp(r.Dir, "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	daemon, err := proc.StartDaemon(ctx, r.LogPlayer, dir, nil,
		fmt.Sprintf("  - {name: lake, url: 'delta://table', rows: latest}\ntables: [{name: %s, columns: %q, key: [id]}]\n", tableName, orderColumns))
	if err != nil {
		return err
	}
	defer daemon.Kill()
	c, err := client.New(daemon.Addr, client.Options{})
	if err != nil {
		return err
	}
	defer c.Close()
	o := &orders{table: filepath.Join(dir, "table"), random: rand.New(rand.NewPCG(1, 2)), steps: make([]int32, r.Large)}
	o.producer, err = c.Producer(ctx, client.ProducerOptions{})
	if err != nil {
		return err
	}
	err = r.timeFlood(daemon, "LogPlayer, new rows", r.Large, func() error {
		return o.flood(ctx, r.Large, func(done, n int) (ids []int) {
			for i := range n {
				ids = append(ids, done+i)
			}
			return ids
		})
	})
	if err == nil {
		err = r.againstMerge(ctx, o, daemon)
	}
	if err == nil {
		err = r.aged(ctx, o, daemon)
	}
	if err != nil {
		return fmt.Errorf("%w\nThe daemon said:\n%s", err, daemon.Output())
	}
	return nil
}

func (r *run) timeFlood(daemon *proc.Server, name string, rows int, flood func() error) error {
	u, err := usage.Processes{Server: daemon.Pid()}.During(flood)
	if err == nil {
		r.New("latest, a flood", name, recordsPerSecond).Add(u, float64(rows)/u.Seconds)
		r.Judge(report.Row{Name: "The daemon's peak: " + name, Figure: u.ServerMiB, Unit: "MiB", Must: report.Under(1024), Aim: report.Under(512)})
	}
	return err
}

// againstMerge commits each batch before it sends the next, so LogPlayer also waits out its commit interval.
func (r *run) againstMerge(ctx context.Context, o *orders, daemon *proc.Server) error {
	own, baseline := r.New("latest", "LogPlayer, a batch", report.Milliseconds), r.New("latest", "deltalake, a merge of it", report.Milliseconds)
	var batches []string
	for i := range r.Rounds + 2 {
		var lines []byte
		u, err := usage.Processes{Server: daemon.Pid()}.During(func() (err error) {
			lines, err = o.write(ctx, o.randomIDs(mergedRows))
			return cmp.Or(err, o.producer.Wait(ctx))
		})
		batches = append(batches, fmt.Sprint(o.table, "-batch-", i))
		if err := cmp.Or(err, os.WriteFile(batches[i], lines, 0o600)); err != nil {
			return err
		}
		own.AddTimes(u, time.Duration(u.Seconds*float64(time.Second)))
	}
	merges, err := r.python(ctx, latestScript, o.arguments("merge", batches...)...)
	if err == nil {
		baseline.AddTimes(usage.Usage{}, merges...)
		r.ratio("Batches of random updates, against deltalake's merge", baseline, own, report.AtLeast(3), report.AtLeast(10))
	}
	return err
}

// aged makes most of its updates in a flood, and the last at their pace. The daemon is then killed, so the table is scanned
// as a reader finds it under that load.
func (r *run) aged(ctx context.Context, o *orders, daemon *proc.Server) error {
	flooded := r.Updates - int(r.Paced.Seconds()*updateRate)
	err := r.timeFlood(daemon, "LogPlayer, random updates", flooded, func() error {
		return o.flood(ctx, flooded, func(_, n int) []int { return o.randomIDs(n) })
	})
	if err := cmp.Or(err, o.pace(ctx, r.Paced)); err != nil {
		return err
	}
	daemon.Kill()
	scans, err := r.python(ctx, latestScript, o.arguments("scan")...)
	if err != nil {
		return err
	}
	aged, fresh := r.New("latest, a scan", "After the updates", report.Milliseconds), r.New("latest, a scan", "Freshly written", report.Milliseconds)
	for pair := range slices.Chunk(scans, 2) {
		aged.AddTimes(usage.Usage{}, pair[0])
		fresh.AddTimes(usage.Usage{}, pair[1])
	}
	r.ratio("A full scan after the updates / of a fresh table", aged, fresh, report.AtMost(2), report.AtMost(1.2))
	return nil
}
