package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// moneyFacts are what a database's money is like.
type moneyFacts struct {
	// scale is nil if it cannot be told.
	scale *int
	// types has those that hold money. It has true where the log can be given the amounts: for money, an
	// array of it and domains over those.
	types map[uint32]bool
}

const moneyTypesSQL = `WITH RECURSIVE within(part, whole, plain) AS MATERIALIZED (
		SELECT typbasetype, oid, true FROM pg_type WHERE typtype = 'd'
		UNION ALL SELECT oid, typarray, oid = 'money'::regtype FROM pg_type WHERE typarray <> 0
		UNION ALL SELECT rngsubtype, unnest(ARRAY[rngtypid, rngmultitypid]), false FROM pg_range
		UNION ALL SELECT atttypid, reltype, false FROM pg_class c JOIN pg_attribute ON attrelid = c.oid WHERE relkind = 'c'
	), holders(oid, plain) AS (
		SELECT 'money'::regtype::oid, true UNION SELECT whole, holders.plain AND within.plain FROM holders JOIN within ON part = oid)
	SELECT json_object_agg(oid, plain) FROM holders`

func (c *catalog) money(ctx context.Context) (m moneyFacts, err error) {
	err = c.use(ctx, func(ctx context.Context) error {
		scale, err := pg.MoneyScale(ctx, c.conn.PgConn())
		if err == nil {
			m.scale = &scale
		}
		return err
	})
	if err != nil && !errors.Is(err, pg.ErrNoMoneyScale) {
		return m, err
	}
	err = c.queryJSON(ctx, &m.types, moneyTypesSQL)
	return m, err
}

// wrongMoney returns why the table's money would be other amounts in the log, if it is sent with a scale.
// With none it is sent as the C locale's text, as money inside another type always is.
func (f *catalogTable) wrongMoney(sent *int) error {
	for _, c := range f.Columns {
		plain, holdsMoney := f.money.types[c.Type]
		switch {
		case !holdsMoney:
		case f.money.scale == nil:
			return fmt.Errorf("column %q has money, and %w", c.Name, pg.ErrNoMoneyScale)
		case !plain && *f.money.scale != pg.CScale:
			return problem.Errorf("column %q has money inside another type, which would arrive with %d decimals and not this database's %d", c.Name, pg.CScale, *f.money.scale).
				Fix("Use numeric there")
		case sent == nil && *f.money.scale != pg.CScale, sent != nil && *sent != *f.money.scale:
			return fmt.Errorf("money has %d decimals in this database, and column %q was copied with another number", *f.money.scale, c.Name)
		}
	}
	return nil
}
