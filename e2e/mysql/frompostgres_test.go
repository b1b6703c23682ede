//go:build e2e && mysql && postgres

package mysql_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	"github.com/logplayer/logplayer/internal/testkit/pagetest"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
)

const pgToMySQLShop = `
	CREATE TYPE state AS ENUM ('new', 'paid');
	CREATE DOMAIN price AS numeric(10, 2);
	CREATE TABLE customers (id uuid PRIMARY KEY, email varchar(80) NOT NULL UNIQUE, country char(3), bio text, active bool, age smallint,
		born date, wakes time, calls timetz, joined timestamptz, seen timestamp(3), trial interval, photo bytea, settings jsonb, raw json,
		tags text[], ip inet, home point, flags bit(4), stay daterange, score real, weight float8, balance numeric, credit money);
	INSERT INTO customers VALUES ('a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'zoë@example.com', 'DE', E'it''s \\ 😀\n', true, -3,
		'1815-12-10', '06:30:00.25', '09:00+02', '2044-05-06 09:00:00.000001+02', '2024-01-02 03:04:05.5', '1 mon 2 hours', '\x00ff27',
		'{"n": 0.10000000000000000001}', '{"a": 1,  "a": 2}', '{a,"b c",NULL}', '10.0.0.1/8', '(1,2)', '0101', '[2024-01-01,2024-02-01)',
		0.1, 0.30000000000000004, 1.50, 12.34);
	INSERT INTO customers (id, email) VALUES (gen_random_uuid(), 'ZOË@example.com');
	CREATE TABLE orders (id serial PRIMARY KEY, customer uuid REFERENCES customers ON DELETE CASCADE, state state NOT NULL DEFAULT 'new',
		total price, note text);
	INSERT INTO orders (customer, total) SELECT id, n / 4.0 FROM customers, generate_series(1, 1000) n;
	UPDATE orders SET note = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n) WHERE id < 3;
	CREATE TABLE coupons (code text PRIMARY KEY, percent int);
	INSERT INTO coupons VALUES ('a', 1), ('A', 2), ('a ', 3);
	CREATE SCHEMA audit;
	CREATE TABLE audit.visits (day date, page text) PARTITION BY RANGE (day);
	CREATE TABLE audit.old PARTITION OF audit.visits FOR VALUES FROM (MINVALUE) TO ('2024-01-01');
	CREATE TABLE audit.recent PARTITION OF audit.visits DEFAULT;
	ALTER TABLE audit.visits REPLICA IDENTITY FULL; ALTER TABLE audit.old REPLICA IDENTITY FULL; ALTER TABLE audit.recent REPLICA IDENTITY FULL;
	INSERT INTO audit.visits VALUES ('2023-01-01', '/'), ('2024-01-01', '/'), ('2024-01-01', '/')`

func TestPostgresIntoMySQL(t *testing.T) {
	t.Parallel()
	postgres, target := pgtest.Start(t, "fsync = off"), mysqltest.Start(t)
	source := func(statements string) string { t.Helper(); return pgtest.SQL(t, postgres.URL("postgres"), statements) }
	source(pgToMySQLShop)
	target.SQL(t, "CREATE USER player IDENTIFIED BY 'secret'; GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, TRIGGER ON store.* TO player")

	binary := filepath.Join(pagetest.Root(), "bin/logplayer")
	daemon := proc.New("sh", "-c", `cd "$0" && exec "$@"`, t.TempDir(), binary, "serve", "--http", "127.0.0.1:0",
		"--source", "store="+postgres.URL("postgres"), "--target", "copy=mysql://player:secret@"+target.Addr+"/store")
	check.OK(t, daemon.Start(t.Context()))
	t.Cleanup(daemon.Kill)
	try := func(command string) (string, error) {
		output, err := exec.Command(binary, append(strings.Fields(command), "--addr", daemon.Addr)...).CombinedOutput()
		return string(output), err
	}
	run := func(command string) {
		t.Helper()
		if output, err := try(command); err != nil {
			t.Fatalf("%s: %v: %s\nThe daemon said:\n%s", command, err, output, daemon.Output())
		}
	}
	const wait = "wait --source store --timeout 2m"
	run(wait)
	types := target.SQL(t, `SELECT REGEXP_REPLACE(CAST(column_type AS CHAR), 'int[(].*', 'int') FROM information_schema.columns
		WHERE table_schema = 'store' AND table_name NOT LIKE 'logplayer%' ORDER BY table_name, ordinal_position`)
	check.Equal(t, strings.Fields(types), strings.Fields(`date longtext varchar(768) int
		char(36) varchar(80) varchar(3) longtext tinyint smallint date time(6) longtext datetime(6) datetime(6) longtext longblob longtext longtext
		longtext longtext longtext longtext longtext float double decimal(65,30) decimal(19,2)
		int char(36) varchar(63) decimal(10,2) longtext`))
	check.Equal(t, target.SQL(t, `SET time_zone = '+05:00'; SELECT id, email, country, bio, active, age, born, wakes, calls, joined, seen, trial, HEX(photo),
			settings, raw, tags, ip, home, flags, stay, CAST(score AS CHAR), weight, balance = 1.5, credit FROM store.customers WHERE active`),
		"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|zoë@example.com|DE |it's \\ 😀\n|1|-3|1815-12-10|06:30:00.250000|09:00:00+02|2044-05-06 07:00:00.000001|"+
			`2024-01-02 03:04:05.500000|1 mon 02:00:00|00FF27|{"n": 0.10000000000000000001}|{"a": 1,  "a": 2}|{a,"b c",NULL}|10.0.0.1/8|(1,2)|0101|`+
			"[2024-01-01,2024-02-01)|0.1|0.30000000000000004|1|12.34")

	for round, migration := range []string{
		"ALTER TABLE orders ADD paid bool NOT NULL DEFAULT false; ALTER TABLE customers DROP raw; ALTER TABLE customers ALTER email TYPE text",
		"ALTER TABLE orders ALTER id TYPE bigint; ALTER TABLE coupons RENAME TO vouchers; DELETE FROM vouchers WHERE code = 'a'",
		"ALTER TYPE state RENAME VALUE 'new' TO 'open'; ALTER TABLE customers RENAME bio TO about; DROP TABLE audit.old",
		"CREATE TABLE returns (id int PRIMARY KEY, amount numeric); INSERT INTO returns VALUES (1, 2.5); DELETE FROM customers WHERE active IS NULL",
	} {
		source(migration)
		source(fmt.Sprintf(`INSERT INTO audit.visits SELECT '2024-02-01', n %% 7 FROM generate_series(1, 500) n;
			DELETE FROM audit.visits WHERE ctid = (SELECT min(ctid) FROM audit.recent WHERE page = '%d');
			UPDATE orders SET total = total + 1 WHERE id %% 4 <> %[1]d; UPDATE orders SET id = -id WHERE abs(id) = 1`, round))
		applied := target.SQL(t, "SELECT HEX(position) FROM store.logplayer_positions")
		source("UPDATE orders SET total = total + 1")
		check.Eventually(t, time.Minute, "progress", func() bool { return target.SQL(t, "SELECT HEX(position) FROM store.logplayer_positions") != applied })
		if round == 2 {
			target.Kill()
			check.OK(t, target.Start(t.Context()))
			continue
		}
		daemon.Kill()
		check.OK(t, daemon.Start(t.Context()))
	}
	run(wait)

	// A value that MySQL lacks halts the target, until the statement in its status is run.
	source("INSERT INTO returns VALUES (2, 'NaN')")
	const remedy = "ALTER TABLE `store`.`returns` MODIFY `amount` longtext CHARACTER SET utf8mb4"
	check.Eventually(t, time.Minute, "the remedy", func() bool {
		status, _ := try("status") // its text is what counts
		return strings.Contains(strings.Join(strings.Fields(status), " "), remedy)
	})
	target.SQL(t, remedy)
	check.Eventually(t, time.Minute, "the row", func() bool { return target.SQL(t, "SELECT amount FROM store.returns WHERE id = 2") == "NaN" })
	run(wait)
	run("verify")
	for there, here := range map[string]string{
		"SELECT id, customer, state, total, md5(note), paid::int FROM orders ORDER BY id": "SELECT id, customer, state, total, MD5(note), paid FROM orders ORDER BY id",
		"SELECT day, page, count(*) FROM audit.visits GROUP BY 1, 2 ORDER BY 1, 2":        "SELECT day, page, COUNT(*) FROM audit_visits GROUP BY 1, 2 ORDER BY 1, 2",
		"SELECT * FROM vouchers ORDER BY percent":                                         "SELECT * FROM vouchers ORDER BY percent",
		"SELECT email, about FROM customers":                                              "SELECT email, about FROM customers",
	} {
		check.Equal(t, target.SQL(t, "USE store; "+here), source(there))
	}

	target.SQL(t, "UPDATE store.vouchers SET code = 'a' WHERE code = 'A'")
	output, err := try("verify")
	check.Error(t, err, "exit status 1")
	check.Contains(t, output, "vouchers")
	run("target reseed copy --yes")
	run(wait)
	run("verify")

	t.Run("the page's example", func(t *testing.T) {
		source("DELETE FROM returns WHERE amount = 'NaN'")
		pagetest.Run(t, "mysql-target.md", "postgres://app@old/shop", postgres.URL("postgres"), "mysql://app@new/shop", target.URL("shop"))
		check.Equal(t, target.SQL(t, "SELECT COUNT(*) FROM shop.orders"), source("SELECT count(*) FROM orders"))
	})
}
