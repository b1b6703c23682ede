//go:build postgres

package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func TestNoSettingFromOutsideChangesAValuesText(t *testing.T) {
	t.Setenv("PGTZ", "Asia/Tokyo")
	t.Setenv("PGOPTIONS", "-c extra_float_digits=-5 -c TimeZone=America/Lima -c quote_all_identifiers=on")
	r := &rig{T: t, server: pgtest.Start(t, "fsync = off")}
	r.sql("CREATE DATABASE copy")
	r.sql(`CREATE TABLE t (at timestamptz PRIMARY KEY, f float8, i interval, b bytea, c regclass); ALTER TABLE t REPLICA IDENTITY FULL;
		INSERT INTO t VALUES ('2026-01-02 03:04:05+00', 0.1::float8 + 0.2, '-1 day 2 hours', 'a', 'pg_class');
		ALTER ROLE postgres SET IntervalStyle = sql_standard; ALTER DATABASE postgres SET bytea_output = escape; ALTER DATABASE copy SET DateStyle = 'SQL, DMY'`)
	r.start(strings.ReplaceAll(r.config("tables: [t]"), "sslmode=disable", "sslmode=disable&TIMEZONE=Asia/Kabul&DateStyle=German"))
	const put = `put public.t 2026-01-02 03:04:05+00 {"at":"2026-01-02 03:04:05+00","f":0.30000000000000004,"i":"-1 days +02:00:00","b":"\\x61","c":"pg_class"}`
	check.Equal(t, r.changes(), []string{"truncate public.t", put})
	for range 6 { // of two spellings of one parameter, either could win on each connection
		r.restart()
		r.sql("UPDATE t SET f = f")
		check.Equal(t, r.changes(), []string{put})
	}
	check.OK(t, r.wait(false))
	equal, differences := r.compare("copy")
	check.Equal(t, fmt.Sprint(equal, differences), "1 []")
}

func TestMoneyKeepsItsAmountWhateverTheLocales(t *testing.T) {
	r := newRig(t, "CREATE DATABASE yen")
	pgtest.AddYen(t, r.server)
	r.sql(fmt.Sprintf("ALTER DATABASE postgres SET lc_monetary = '%s'; ALTER DATABASE yen SET lc_monetary = '%[1]s'", pgtest.Yen))
	r.sql("CREATE TABLE t (price money PRIMARY KEY, all_of money[]); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1500, '{-2,NULL,1234567}')")
	r.copySQL("CREATE TABLE t (price money PRIMARY KEY, all_of money[])")
	r.sql("CREATE DATABASE dollars")
	r.start(r.config("tables: [t]") + fmt.Sprintf("  - {name: yen, url: %q}\n  - {name: dollars, url: %q}", r.server.URL("yen"), r.server.URL("dollars")))
	check.Equal(t, r.changes(), []string{"truncate public.t", `put public.t 1500 {"price":1500,"all_of":"{-2,NULL,1234567}"}`})
	r.sql("UPDATE t SET price = 1501")
	check.Equal(t, r.changes(), []string{`delete public.t 1500 {"price":1500}; put public.t 1501 {"price":1501,"all_of":"{-2,NULL,1234567}"}`})
	check.OK(t, r.wait(false))
	for database, typ := range map[string]string{"copy": "money", "yen": "money", "dollars": "numeric"} {
		check.Equal(t, pgtest.SQL(t, r.server.URL(database), "SELECT pg_typeof(price), price::numeric::int, all_of::numeric[]::int[] FROM t"), typ+"|1501|{-2,NULL,1234567}")
		equal, differences := r.compare(database)
		check.Equal(t, fmt.Sprint(equal, differences), "1 []")
	}
}

func TestBytesThatAreNoTextMarkOnlyTheirTable(t *testing.T) {
	for encoding, bad := range map[string]string{"SQL_ASCII": `\351`, "WIN1252": `\201`, "LATIN3": `\245`} {
		t.Run(encoding, func(t *testing.T) {
			r := newRig(t, "CREATE DATABASE raw TEMPLATE template0 ENCODING "+encoding)
			raw := r.server.URL("raw") + "&client_encoding=UTF8"
			pgtest.SQL(t, raw, `CREATE TABLE t (id int PRIMARY KEY, "né" varchar(9)); CREATE TABLE other (LIKE t INCLUDING ALL); INSERT INTO t VALUES (0, 'café')`)
			r.start(strings.Replace(r.config("tables: [t, other]"), r.server.URL("postgres"), raw, 1))
			check.OK(t, r.wait(true))
			pgtest.SQL(t, raw, `INSERT INTO t VALUES (1, E'caf`+bad+`'), (2, 'ü'); INSERT INTO other VALUES (3, 'é')`)
			const all = `SELECT string_agg(id || "né", ' ' ORDER BY id) FROM (TABLE t UNION ALL TABLE other) both_tables`
			for range 2 { // streamed, and then copied
				r.delivered()
				check.Contains(t, r.table("public.t", "diverged"), "the row with id = 1", encoding)
				check.Equal(t, r.table("public.other", "live"), "")
				check.Equal(t, r.copySQL(all), "0café 2ü 3é")
				r.act(pb.Action_ACTION_RECOPY, "shop", "t")
			}
			pgtest.SQL(t, raw, `UPDATE t SET "né" = 'fixed' WHERE id = 1`)
			r.act(pb.Action_ACTION_RECOPY, "shop", "t")
			check.OK(t, r.wait(false))
			check.Equal(t, r.copySQL(all), "0café 1fixed 2ü 3é")
		})
	}
}

func TestBytesThatTheServerCannotConvertHaltTheSourceAndCostTheCopyOneRow(t *testing.T) {
	r := newRig(t, "CREATE DATABASE raw TEMPLATE template0 ENCODING EUC_JP")
	raw := r.server.URL("raw")
	pgtest.SQL(t, raw, bag+fill(10))
	r.start(strings.Replace(r.config("tables: [bag]"), r.server.URL("postgres"), raw, 1))
	check.OK(t, r.wait(true))
	pgtest.SQL(t, raw, `INSERT INTO bag (pad) VALUES (E'\xf5\xa1'), (E'\xa4\xa2');`+fill(10))
	check.Error(t, r.wait(true), "cannot decode its WAL", "no equivalent", "logplayer source recopy shop")
	repair := func(action pb.Action, name string) {
		r.act(action, name)
		r.delivered()
		check.Contains(t, r.table("public.bag", "diverged"), "its copy left out the row at ctid (0,11) of public.bag")
		check.Equal(t, r.copySQL("SELECT count(*), max(trim(pad)) FROM bag"), "21|あ")
	}
	repair(pb.Action_ACTION_RECOPY, "shop")
	repair(pb.Action_ACTION_RESEED, "copy")
}
