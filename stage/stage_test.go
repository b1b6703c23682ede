package stage_test

import (
	"context"
	"testing"

	"go.uber.org/goleak"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/shard/shardtest"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/stage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func connect(t *testing.T, yaml string) *client.Client {
	c := check.Must(client.New(daemontest.Start(t, yaml).Config.Listen, client.Options{}))
	t.Cleanup(func() { c.Close() })
	return c
}

// each is a stage with one mutation for each that it is given.
func each(f func(span.Mutation) span.Mutation) stage.Func {
	return func(s span.Span) (output []span.Mutation, err error) {
		for e := range s.Entries() {
			for m := range e.Mutations() {
				output = append(output, f(m))
			}
		}
		return output, nil
	}
}

// keys returns those of each entry of a log.
func keys(ctx context.Context, c *client.Client) (entries [][]string, all []string, err error) {
	for e, err := range c.Read(ctx, client.ReadOptions{}) {
		if err != nil {
			return nil, nil, err
		}
		before := len(all)
		for m := range e.Mutations() {
			all = append(all, string(m.Key()))
		}
		entries = append(entries, all[before:])
	}
	return entries, all, nil
}

func TestPassesTheKit(t *testing.T) {
	c := connect(t, "tables: [{name: typed, columns: 'n:long'}]")
	check.OK(t, shardtest.Check(t.Context(), shardtest.Options[*stage.Store]{
		Open: func(context.Context) (*stage.Store, error) {
			return stage.New(c, "copy", each(func(m span.Mutation) span.Mutation { return span.Put(m.Table(), m.Key(), []byte("{")) }))
		},
		Crash: (*stage.Store).Close, // it flushes nothing
		Keys: func(ctx context.Context, _ *stage.Store) ([]string, error) {
			_, all, err := keys(ctx, c)
			return all, err
		},
		Bad:    span.Put("typed", nil, nil),
		Shared: true,
	}))
}

func TestASpanWhoseOutputIsTooLargeIsHalved(t *testing.T) {
	for yaml, size := range map[string]int{"": 6 << 20, "log: {max_bytes: 32MiB}": 8<<20 - 20} {
		c := connect(t, yaml)
		s := check.Must(stage.New(c, "inflate", each(func(m span.Mutation) span.Mutation {
			return span.Put("t", m.Value(), make([]byte, map[string]int{"1": size, "2": size, "3": size, "5": 17 << 20}[string(m.Value())]))
		})))
		committer := apply.Committer{Store: s, Log: "input"}
		pos, rejection, err := committer.Commit(t.Context(), []span.Span{spantest.Counting(0, 2), spantest.Counting(2, 5)})
		check.OK(t, err)
		check.Equal(t, []uint64{pos.Index(), rejection.Index}, []uint64{4, 5})
		check.Contains(t, rejection.Reason, "over the limit of 16 MiB")
		check.OK(t, s.Apply(t.Context(), "input", span.Move(pos, spantest.At(5))))
		entries, all, err := keys(t.Context(), c)
		check.OK(t, err)
		check.Equal(t, all, spantest.Count(0, 4))
		check.Equal(t, entries[len(entries)-1], []string{})
		check.Equal(t, check.Must(c.Progress(t.Context(), "inflate/input")).Number, uint64(len(entries)))
		check.OK(t, s.Close())
	}
}

func TestAStageGoesOnAfterAnotherProcessHasOpenedItsName(t *testing.T) {
	c, f := connect(t, ""), each(func(m span.Mutation) span.Mutation { return span.Put("t", m.Value(), nil) })
	s, rival := check.Must(stage.New(c, "copy", f)), check.Must(stage.New(c, "copy", f))
	defer s.Close()
	defer rival.Close()
	check.OK(t, s.Apply(t.Context(), "input", span.Move(span.Position{}, spantest.At(0))))
	check.OK(t, s.Apply(t.Context(), "input", spantest.Counting(0, 1)))
	check.OK(t, check.Must(c.Producer(t.Context(), client.ProducerOptions{Name: "copy/input"})).Close(t.Context()))
	check.OK(t, s.Apply(t.Context(), "input", spantest.Counting(1, 2)))
	check.OK(t, rival.Apply(t.Context(), "input", spantest.Counting(2, 3)))
	check.Error(t, s.Apply(t.Context(), "input", spantest.Counting(2, 4)), connector.ErrMoved.Error())
	_, all, err := keys(t.Context(), c)
	check.OK(t, err)
	check.Equal(t, all, spantest.Count(0, 3))
}
