package shardtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/testkit/scratchlog"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/span"
)

// abilities checks what a shard.Able store says that it takes.
func (t *trial[S]) abilities(ctx context.Context) error {
	for _, stage := range t.ledger.Script(connector.AbilitiesOf(t.store)).Stages {
		for _, step := range stage.Steps {
			if err := t.takeStep(ctx, step); err != nil {
				return during(stage.Name, err)
			}
		}
	}
	return nil
}

// takeStep reads the rows before and after a crash, since a copy must be as durable as the position.
func (t *trial[S]) takeStep(ctx context.Context, step scratchlog.Step) error {
	if err := t.advance(ctx, step.Batch(t.at[firstLog])); err != nil {
		return during(step.What, err)
	}
	read := func(table string) (scratchlog.Rows, error) { return t.rows(ctx, table) }
	if err := step.Compare(read, true); err != nil {
		return err
	}
	if err := t.reopen(ctx); err != nil {
		return err
	}
	return during("after a crash", step.Compare(read, true))
}

func (t *trial[S]) rows(ctx context.Context, table string) (scratchlog.Rows, error) {
	if t.Rows != nil {
		rows, err := t.Rows(ctx, t.store, table)
		return rows, during("Rows", err)
	}
	rows := scratchlog.Rows{}
	switch store := shard.Store(t.store).(type) {
	case shard.Snapshotter:
		err := store.Snapshot(ctx, func(map[string]span.Position) error { return nil }, func(name string, key, value []byte) error {
			if name == table {
				rows[string(key)] = bytes.Clone(value)
			}
			return nil
		})
		return rows, during("Snapshot", err)
	case shard.Getter:
		for _, key := range scratchlog.ScriptKeys {
			value, found, err := store.Get(ctx, table, []byte(key))
			if err != nil {
				return nil, fmt.Errorf("the Get of key %q: %w", key, err)
			}
			if found {
				rows[key] = value
			}
		}
		return rows, nil
	}
	return nil, errors.New("the store has neither Snapshot nor Get, so its rows cannot be read. Set the option Rows")
}
