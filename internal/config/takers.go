package config

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/adapt"
	"github.com/logplayer/logplayer/internal/source"
	"github.com/logplayer/logplayer/span"
)

// askTimeout bounds a question to a target, which must not hold up its source for long.
const askTimeout = 3 * time.Second

// Takers answers a source's questions about a config's targets. It is a source.Targets for a daemon that is not running.
type Takers struct {
	targets     []Target
	wantOrigins []span.Selector

	mu    sync.Mutex
	asked time.Time
	known map[string]span.Abilities // by the target's name
}

// NewTakers asks nothing yet.
func NewTakers(targets []Target) *Takers {
	k := &Takers{targets: targets, known: map[string]span.Abilities{}}
	for _, t := range targets {
		if user, ok := t.Target.(connector.OriginUser); ok && user.WantsOrigins() {
			k.wantOrigins = append(k.wantOrigins, t.Selector)
		}
	}
	return k
}

// abilities asks all targets at once, and at most every few seconds, since a shard may be replaced by one that can do more.
func (k *Takers) abilities(ctx context.Context) map[string]span.Abilities {
	k.mu.Lock()
	defer k.mu.Unlock()
	if age := time.Since(k.asked); age < time.Second || age < 10*time.Second && len(k.known) == len(k.targets) {
		return k.known
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	answers := make([]*span.Abilities, len(k.targets))
	var asking errgroup.Group
	asking.SetLimit(64)
	for i, t := range k.targets {
		asking.Go(func() error {
			capable, ok := t.Target.(connector.Capable)
			if !ok {
				answers[i] = new(span.Abilities)
			} else if abilities, err := capable.Abilities(ctx); err == nil { // one that is down fails every check by itself
				answers[i] = &abilities
			}
			return nil
		})
	}
	_ = asking.Wait() // none fails
	k.known, k.asked = maps.Clone(k.known), time.Now()
	for i, answer := range answers {
		if answer != nil {
			k.known[k.targets[i].Name] = *answer
		}
	}
	return k.known
}

func (k *Takers) Takers(ctx context.Context, table string) (takers []source.Taker) {
	known := k.abilities(ctx)
	for _, t := range k.targets {
		if abilities, ok := known[t.Name]; ok && t.Selector.TakesTable(table) {
			_, partitions := t.Selector.Partition()
			takers = append(takers, source.Taker{Name: t.Name, Receiver: adapt.Receiver{Abilities: abilities, Repairs: t.Repairs}, Sharded: partitions > 1})
		}
	}
	return takers
}

func (k *Takers) LacksRowsAfterRename(table, former string) bool {
	return slices.ContainsFunc(k.targets, func(t Target) bool {
		keeper, ok := t.Target.(connector.NameKeeper)
		return t.Selector.TakesTable(table) && (!t.Selector.TakesTable(former) || ok && keeper.KeepsNames())
	})
}

func (k *Takers) WantsOrigins(table string) bool {
	return slices.ContainsFunc(k.wantOrigins, func(s span.Selector) bool { return s.TakesTable(table) })
}

func (*Takers) AwaitNear(context.Context, string, uint64, uint64)        {}
func (*Takers) PrepareCopy(context.Context, span.Schema, []byte, uint64) {}

func (k *Takers) FindGaps(ctx context.Context, unsent map[string]connector.Unsent) map[string]error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	gaps := map[string]error{}
	for _, t := range k.targets {
		taken := maps.Clone(unsent)
		maps.DeleteFunc(taken, func(table string, _ connector.Unsent) bool {
			return gaps[table] != nil || !t.Selector.TakesTable(table)
		})
		for table, u := range taken {
			if i := slices.IndexFunc(u.Children, func(child string) bool { return !t.Selector.TakesTable(child) }); i >= 0 {
				gaps[table] = problem.Errorf("it also shows the rows of %s, which target %s does not take", u.Children[i], t.Name).
					Fix("Add that to the target's `tables`, and reseed it")
			}
		}
		if deriver, ok := t.Target.(connector.Deriver); ok && len(taken) > 0 {
			maps.Copy(gaps, deriver.Underived(ctx, t.Name, taken))
			continue
		}
		for table, u := range taken { // it has the children, under their own names
			if len(u.Columns) > 0 {
				gaps[table] = connector.LackedColumns(t.Name, u.Columns, u.Remedy)
			}
		}
	}
	return gaps
}
