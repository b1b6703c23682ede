package pg_test

import (
	"testing"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestParameterThatCannotBeHonouredIsNamed(t *testing.T) {
	for parameter, want := range map[string]string{
		"gssencmode=require":   "parameter gssencmode",
		"sslcrl=revoked.pem":   "parameter sslcrl",
		"keepalives_idle=soon": "parameter keepalives_idle",
		"hostaddr=db":          "parameter hostaddr",
		"hostaddr=::1,::1":     "parameter hostaddr",
	} {
		_, err := pg.ParseURL("postgres://app@db/shop?" + parameter)
		check.Error(t, err, want)
	}
}

func TestEveryHostCountsWhenDatabasesAreCompared(t *testing.T) {
	both := check.Must(pg.ParseURL("postgres://app@mydb,db/shop"))
	check.Equal(t, both.String(), "postgres://app@mydb:5432,db:5432/shop")
	check.Equal(t, both.Places(), []string{"postgres://mydb:5432/shop", "postgres://db:5432/shop"})
}
