package postgres

import (
	"errors"
	"slices"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// The log has amounts of money, and this database may put the decimal point elsewhere than the source
// does. So an amount is a numeric to every column but one of type money, for which it is converted.

const unknownScale = -1

func amountsAsNumbers(columns []span.Column) []span.Column {
	const digits, header = 19, 4 // a numeric's modifier has its precision and scale in 16 bits each
	columns = slices.Clone(columns)
	for i, c := range columns {
		if pg.HasAmounts(c) {
			columns[i].PostgresType = "numeric" + c.PostgresType[len(pg.Money):]
			columns[i].PostgresModifier = digits<<16 + c.PostgresModifier + header
		}
	}
	return columns
}

func (t *transaction) findMoneyScale(columns []span.Column) (int, error) {
	if !slices.ContainsFunc(columns, pg.HasAmounts) {
		return 0, nil
	}
	scale, err := pg.MoneyScale(t.ctx, t.conn)
	if errors.Is(err, pg.ErrNoMoneyScale) {
		return unknownScale, nil
	}
	return scale, err
}

// findMoneyColumns finds the columns to convert. Once converted, their values are of the column's own type.
func (t *table) findMoneyColumns(d description, columns []span.Column, types []sourceType) error {
	for i, c := range columns {
		if !pg.HasAmounts(c) {
			continue
		}
		if a, _ := d.attribute(c.Name); pg.IsMoney(a.Base) {
			if t.moneyScale == unknownScale {
				return reject(t.name, "column %q is money, and %w", c.Name, pg.ErrNoMoneyScale)
			}
			t.money, types[i] = append(t.money, i), sourceType{a.Full, a.Base, a.Declared}
		}
	}
	return nil
}

func (t *table) convertMoney(row pg.Row) (err error) {
	for _, c := range t.money {
		if row[c] != nil && err == nil {
			row[c], err = pg.MoneyText(row[c], t.moneyScale)
		}
	}
	return err
}
