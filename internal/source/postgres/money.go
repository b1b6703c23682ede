package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// addMoney gives tables the scale of the database's money, unless that cannot be told.
func (c *catalog) addMoney(ctx context.Context, found map[string]foundTable) error {
	var scale int
	err := c.use(ctx, func(ctx context.Context) (err error) {
		scale, err = pg.MoneyScale(ctx, c.conn.PgConn())
		return err
	})
	if errors.Is(err, pg.ErrNoMoneyScale) {
		return nil
	}
	for _, t := range found {
		if t.catalogTable != nil {
			t.moneyScale = &scale
		}
	}
	return err
}

// wrongMoney returns why the table's money would be other amounts in the log, if it is sent with a scale.
// With none it is sent as the C locale's text, as money inside another type always is.
func (f *catalogTable) wrongMoney(sent *int) error {
	for _, c := range f.Columns {
		holdsMoney, plain := f.types.holdsMoney(c.Type)
		switch {
		case !holdsMoney:
		case f.moneyScale == nil:
			return fmt.Errorf("column %q has money, and %w", c.Name, pg.ErrNoMoneyScale)
		case !plain && *f.moneyScale != pg.CScale:
			return problem.Errorf("column %q has money inside another type, which would arrive with %d decimals and not this database's %d", c.Name, pg.CScale, *f.moneyScale).
				Fix("Use numeric there")
		case sent == nil && *f.moneyScale != pg.CScale, sent != nil && *sent != *f.moneyScale:
			return fmt.Errorf("money has %d decimals in this database, and column %q was copied with another number", *f.moneyScale, c.Name)
		}
	}
	return nil
}
