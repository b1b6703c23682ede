package pg

import (
	"bytes"
	"context"
	"fmt"
	"math/big"
	"regexp"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/span"
)

// PostgreSQL stores money as a whole number, and only lc_monetary says where its decimal point is.
// Every session here has the C locale, in which 1,500 yen read as $15.00. So the log holds the amount
// instead, and the column's modifier holds its scale.
const (
	Money      = "money"
	MoneyArray = "money[]"
	// CScale is how many decimals the C locale shows.
	CScale = 2
)

// IsMoney reports whether a type is money or an array of it.
func IsMoney(typ string) bool { return typ == Money || typ == MoneyArray }

// HasAmounts reports whether a column's values are amounts of money. Without a modifier, they are
// the text of the C locale.
func HasAmounts(c span.Column) bool { return IsMoney(c.PostgresType) && c.PostgresModifier >= 0 }

// ErrNoMoneyScale means that a database's own lc_monetary is hidden from the session.
var ErrNoMoneyScale = problem.Errorf("the role or the URL sets lc_monetary, which hides how many decimals the database's money has").
	Fix("Remove that setting, or give the database its own with ALTER DATABASE")

const moneyScaleSQL = `RESET lc_monetary;
	SELECT pg_catalog.set_config('lc_monetary', locale, false) FROM (
		SELECT coalesce((
			SELECT substr(item, length('lc_monetary=') + 1)
			FROM pg_catalog.pg_db_role_setting JOIN pg_catalog.pg_database d ON d.oid = setdatabase, unnest(setconfig) item
			WHERE setrole = 0 AND datname = current_database() AND item LIKE 'lc\_monetary=%'
		), CASE WHEN source NOT IN ('user', 'database user', 'client') THEN setting END) locale
		FROM pg_catalog.pg_settings WHERE name = 'lc_monetary'
	) own WHERE locale IS NOT NULL;
	SELECT pg_catalog.scale(0::pg_catalog.money::numeric);
	SET lc_monetary = 'C'`

// MoneyScale returns how many decimals money has in a connection's database.
func MoneyScale(ctx context.Context, conn *pgconn.PgConn) (int, error) {
	results, err := conn.Exec(ctx, moneyScaleSQL).ReadAll()
	if err != nil {
		return 0, err
	}
	if len(results[1].Rows) == 0 {
		return 0, ErrNoMoneyScale
	}
	return strconv.Atoi(string(results[2].Rows[0][0]))
}

var (
	moneyText = regexp.MustCompile(`"?-?\$[\d,]+\.\d\d"?`)
	number    = regexp.MustCompile(`-?\d+(\.\d+)?`)
)

func powerOfTen(n int) *big.Rat {
	return new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil))
}

// Amounts turns the text of a money or an array of it into amounts, for a database whose money has
// the stored scale. It writes the wanted number of decimals, or more if an amount needs them.
func Amounts(text []byte, stored, wanted int) []byte {
	return moneyText.ReplaceAllFunc(text, func(money []byte) []byte {
		units := bytes.Map(func(r rune) rune {
			if r == '-' || '0' <= r && r <= '9' {
				return r
			}
			return -1
		}, money)
		whole, _ := new(big.Int).SetString(string(units), 10) // the pattern has digits
		amount := new(big.Rat).SetInt(whole)
		needed, _ := amount.Quo(amount, powerOfTen(stored)).FloatPrec()
		return []byte(amount.FloatString(max(wanted, needed)))
	})
}

// MoneyText is the reverse of Amounts. It fails rather than round.
func MoneyText(amounts []byte, stored int) (text []byte, err error) {
	start := max(bytes.IndexByte(amounts, '{'), 0) // an array's bounds come before it
	values := number.ReplaceAllFunc(amounts[start:], func(amount []byte) []byte {
		units, ok := new(big.Rat).SetString(string(amount))
		if !ok || !units.Mul(units, powerOfTen(stored)).IsInt() {
			err = fmt.Errorf("money has %d decimals here, which would round %.40s", stored, amount)
			return nil
		}
		return []byte(units.Quo(units, powerOfTen(CScale)).FloatString(CScale))
	})
	return append(bytes.Clone(amounts[:start]), values...), err
}
