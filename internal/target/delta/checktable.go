package delta

import (
	"context"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/span"
)

// CheckTable implements connector.TableChecker.
func (s *Store) CheckTable(ctx context.Context, schema span.Schema, wasRegistered bool) error {
	var d *definition
	var isEmpty bool
	err := s.withTable(ctx, func(t *table) error {
		if err := t.refresh(ctx); err != nil {
			return err
		}
		d, isEmpty = t.definition, len(t.files) == 0
		return nil
	})
	if err != nil {
		return nil //nolint:nilerr // a target that is down shows as that, and must not keep producers from the log
	}
	if d == nil {
		d = s.newDefinition()
	}
	if s.Latest {
		err = d.checkLatest(schema, isEmpty, wasRegistered, s.Options)
	} else {
		err = d.checkChanges(schema, wasRegistered, s.Options)
	}
	if err = asProblem(err); err != nil && problem.Remedy(err) == "" {
		return problem.Errorf("%w", err).Fix("To take the Delta table's columns, use --infer with its folder. %s", orNewTable)
	}
	return err
}

func (d *definition) checkLatest(schema span.Schema, isEmpty, wasRegistered bool, o Options) error {
	if err := d.checkTable(schema.Table()); err != nil {
		return err
	}
	_, err := d.shapeAnew(schema.Table(), schema, o)
	if err != nil || isEmpty {
		return err
	}
	_, unfit := d.shapeAsIs(schema)
	if unfit == nil || !d.mayBeRedeclared(schema) {
		return unfit
	}
	_, changes, err := d.redeclared(schema, 0)
	if err == nil && changes != nil && !wasRegistered {
		return unfit
	}
	return err
}

func (d *definition) checkChanges(schema span.Schema, wasRegistered bool, o Options) error {
	format, err := d.formatOf(schema)
	if err != nil {
		return err
	}
	if wasRegistered && d.createdByUs() { // its old values move aside when the first record of the new types comes
		changes, err := d.changesFor(format, 0)
		if err == nil && changes != nil {
			d, err = d.withChanges(changes)
		}
		if err != nil {
			return fmt.Errorf("its columns cannot get other types: %w", err)
		}
	}
	b, err := d.newNamedBatch(format, d.createdByUs() || len(schema.Key()) > 0)
	if err == nil && len(d.PartitionColumns) == 0 {
		_, err = b.definition.partitionedBy(o)
	}
	return err
}

// CheckTable implements connector.TableChecker.
func (l *Lake) CheckTable(ctx context.Context, schema span.Schema, wasRegistered bool) error {
	var known map[string]uint64
	_ = l.catalog.withTable(ctx, func(t *table) error { // one that cannot be read has nothing against the table
		if t.refresh(ctx) == nil {
			known = t.reached(anyLog)
		}
		return nil
	})
	if err := l.pattern.checkDistinct([]*share{{name: schema.Table()}}, known); err != nil {
		return asProblem(err)
	}
	s, err := l.table(schema.Table())
	if err != nil {
		return err
	}
	return s.CheckTable(ctx, schema, wasRegistered)
}
