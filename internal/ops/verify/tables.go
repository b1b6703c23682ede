package verify

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/connector"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// An Origin is a snapshot of a source's tables.
type Origin interface {
	Schemas() []span.Schema
	Each(ctx context.Context, f func(m span.Mutation, leftOut bool) error) error
}

// The sides of a comparison, as a record's count.
const (
	inReplica = 0
	inOrigin  = 1
)

const (
	reportEvery = 1 << 15
	// shownBytes is how much of a keyless row names it.
	shownBytes = 120
)

type tables struct {
	spill  *spill
	report func(*pb.CompareWithSourceResponse) error

	index, read, equal, different uint64
	unchecked                     []string
}

// Tables compares the rows of two snapshots. It reports each difference, now and then its
// progress, and last the totals.
func Tables(ctx context.Context, index uint64, origin Origin, replica connector.View, report func(*pb.CompareWithSourceResponse) error) (err error) {
	if normalizer, ok := replica.(connector.Normalizer); ok {
		origin = normalized{origin, normalizer}
	}
	t := &tables{index: index, report: report}
	t.spill, err = newSpill()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.spill.close()) }()
	// The target is read first, since its open snapshot blocks its next truncate or new column.
	for _, schema := range origin.Schemas() {
		if err := t.readReplica(ctx, replica, schema); err != nil {
			return fmt.Errorf("reading %s from the target: %w", schema.Table(), err)
		}
	}
	others, err := replica.Others(ctx)
	if err != nil {
		return err
	}
	err = origin.Each(ctx, func(m span.Mutation, leftOut bool) error {
		if m.Op() != span.OpPut {
			return nil
		}
		if leftOut { // its value is not whole, so it must be equal to none
			return t.add(inOrigin, m.Table(), m.Key(), append(bytes.Clone(m.Value()), 0))
		}
		return t.add(inOrigin, m.Table(), m.Key(), m.Value())
	})
	if err != nil {
		return err
	}
	for chunk := range t.spill.chunks() {
		if err := errors.Join(context.Cause(ctx), t.compare(chunk)); err != nil {
			return err
		}
	}
	for _, table := range others {
		t.unchecked = append(t.unchecked, "table "+table+", which no source feeds")
	}
	return t.send(nil)
}

func (t *tables) readReplica(ctx context.Context, replica connector.View, schema span.Schema) error {
	others, err := replica.OtherTypes(ctx, schema)
	for i := 0; err == nil && i < len(others); i++ {
		t.different++
		err = t.send(&pb.Difference{Table: schema.Table(), Problem: others[i], OfTable: true})
	}
	if err != nil {
		return err
	}
	return replica.Each(ctx, schema, func(key, value []byte) error { return t.add(inReplica, schema.Table(), key, value) })
}

// keylessKey returns a row's first bytes and its hash, so that equal rows are counted together.
func keylessKey(value []byte) []byte {
	sum := sha256.Sum256(value)
	return append(bytes.Clone(value[:min(len(value), shownBytes)]), sum[:16]...)
}

func shownOf(keylessKey string) string { return keylessKey[:len(keylessKey)-16] }

// add spills one row.
func (t *tables) add(side uint64, table string, key, value []byte) error {
	sum := sha256.Sum256(value)
	r := record{count: side, table: table, key: key, value: sum[:16]}
	if key == nil {
		r.op, r.key = span.OpAdd, keylessKey(value)
	}
	t.read++
	if t.read%reportEvery == 0 {
		if err := t.send(nil); err != nil {
			return err
		}
	}
	return t.spill.add(r)
}

func (t *tables) send(d *pb.Difference) error {
	return t.report(&pb.CompareWithSourceResponse{
		Index: t.index, Read: t.read, Equal: t.equal, Different: t.different, Difference: d, Unchecked: t.unchecked,
	})
}

// keyCounts holds how often a key occurs on each side, and the hash of its value there.
type keyCounts struct {
	keyless bool
	times   [2]uint64
	hash    [2][16]byte
}

func (t *tables) compare(chunk func(func(record)) error) error {
	counts := map[name]keyCounts{}
	err := chunk(func(r record) {
		n := name{r.table, string(r.key)}
		each := counts[n]
		each.keyless, each.hash[r.count] = r.op == span.OpAdd, [16]byte(r.value)
		each.times[r.count]++
		counts[n] = each
	})
	for n, each := range counts {
		if err != nil {
			break
		}
		problem := each.problem()
		if problem == "" {
			t.equal += each.times[inOrigin]
			continue
		}
		t.different++
		if each.keyless {
			n.key = shownOf(n.key)
		}
		err = t.send(&pb.Difference{Table: n.table, Key: []byte(n.key), Problem: problem})
	}
	return err
}

func (t keyCounts) problem() string {
	switch got, want := t.times[inReplica], t.times[inOrigin]; {
	case got == 0:
		return Missing
	case want == 0:
		return Extra
	case got != want:
		return fmt.Sprintf("is there %d times instead of %d", got, want)
	case t.hash[inReplica] != t.hash[inOrigin]:
		return "has other values than in the source"
	}
	return ""
}
