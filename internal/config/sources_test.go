package config_test

import (
	"fmt"
	"testing"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/source/postgres"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestSourceTakesAnyPasswordFromTheEnvironment(t *testing.T) {
	const password = "a b+c:/?#@%${X}é"
	t.Setenv("PASSWORD", password)
	c := check.Must(parse(`sources: [{name: My-Shop, url: "postgres://app:${PASSWORD}@db/shop", tables: [a, {name: s.b, shard_by: all}, {name: c, shard_by: '"all"'}]}]`))
	s := c.Sources[0].Source.(*postgres.Source)
	check.Equal(t, check.Must(s.URL.Config(nil)).Password, password)
	check.Equal(t, s.URL.String()+" "+s.Slot, "postgres://app@db:5432/shop logplayer_my_shop")
	check.Equal(t, s.Tables(), []connector.SourceTable{
		{Name: "public.a", ShortName: "a"},
		{Name: "s.b", Placement: connector.Placement{Everywhere: true}},
		{Name: "public.c", ShortName: "c", Placement: connector.Placement{Column: "all"}},
	})
}

func TestBadSourcesAreRefused(t *testing.T) {
	const shop = "sources:\n  - name: shop\n    url: postgres://app@db/shop\n"
	for text, want := range map[string]string{
		shop + "    tables: []":                                                                        "an empty list of tables",
		shop + "    tables:\n      - !audit_*":                                                         "Put it in quotes",
		shop + "  - {name: other, url: 'postgres://db/b', tables: [a]}":                                "may both take public.a",
		shop + "    tables: [a, public.a]":                                                             "line 4: the table public.a is listed twice",
		shop + "    tables: [a.b.c]":                                                                   "is not a table",
		shop + "    tables: [{shard_by: id}]":                                                          "the table has no name",
		shop + "    tables: [a]\n    slot: A":                                                          "small letters",
		shop + "    tables: [a]\nlog: {url: 'grpc://a:1'}":                                             "the daemon that keeps the log",
		shop + "    tables: [a]\ntargets: [{name: t, url: 'postgres://me@db/shop'}]":                   "is the database of source",
		shop + "    tables: [a]\ntargets: [{name: t, url: 'postgres://me@mydb,db/shop'}]":              "is the database of source",
		shop + "    tables: [a]\ntargets: [{name: t, url: 'bolt://kv', tables: [a]}]":                  "Write public.a in the target's `tables`",
		shop + "    tables: [order_lines]\ntargets: [{name: t, url: 'bolt://kv', tables: ['order*']}]": "Write public.order_lines in",
		"sources: [{name: shop, url: 'host=db', tables: [a]}]":                                         "postgres://USER@HOST/DATABASE",
		"sources: [{name: shop, url: 'bolt://a', tables: [a]}]":                                        "is not a source URL",
	} {
		_, err := parse(text)
		check.Error(t, err, want)
	}
}

func TestAPasswordIsEncodedWhenTheSchemeIsAVariableToo(t *testing.T) {
	t.Setenv("BASE", "postgres://app@db")
	t.Setenv("PASSWORD", "a+b%41")
	c := check.Must(parse(`sources: [{name: shop, url: "${BASE}/shop?password=${PASSWORD}", tables: [a]}]`))
	check.Equal(t, check.Must(c.Sources[0].Source.(*postgres.Source).URL.Config(nil)).Password, "a+b%41")
}

func TestALoopThroughATopicIsRefused(t *testing.T) {
	const clicks = "sources: [{name: in, url: 'kafka://k:9092/clicks'}]\ntables: [{name: clicks, columns: 'n:long', dead_letters: refused}]\ntargets: [{name: out, url: %s}]"
	for _, target := range []string{"'kafka://k:9092/{table}'", "'kafka://k:9092/clicks', tables: [refused]"} {
		_, err := parse(fmt.Sprintf(clicks, target))
		check.Error(t, err, "without end")
	}
	check.Must(parse(fmt.Sprintf(clicks, "'kafka://k:9092/copy.{table}'")))
}
