package pg_test

import (
	"testing"

	"github.com/logplayer/logplayer/internal/check"
	"github.com/logplayer/logplayer/internal/pg"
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
	for other, same := range map[string]bool{"db/shop": true, "mydb/shop": true, "db:5433/shop": false, "db/other": false, "b/shop": false} {
		check.Equal(t, both.SameDatabase(check.Must(pg.ParseURL("postgres://me@"+other))), same)
	}
}
