package mysql

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/logplayer/logplayer/internal/connector/choose"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

const (
	storedCheckpoint = `{"server":"s","base":7,"file":"binlog.000002","pos":400,"mark":{"pos":369,"hash":9},"time":1900000000,"gtids":"0-1-3","has_gtids":true,` +
		`"overlap":12,"prepared":{"X'78',X'',1":{"file":"binlog.000001","pos":256}},` +
		`"guards":{"u":{"Omit":["a"],"Only":null,"Hash":["b"],"Where":"c"}},"dropped":["u"],"renames":[{"table":"t","from":"a","to":"d","filter":5}]}`
	storedTable = `{"mysql_table":"t","mysql_shape":{"columns":[{"id":1,"name":"id","type":"int","required":true,"serial":true},` +
		`{"id":3,"name":"v","type":"varchar(5)","collation":"utf8mb4_bin","expression":"id","former":["w"]}],"key":["id"],"key_name":"PRIMARY","collation":"utf8mb4_bin","last_id":3,"tested":{"w":1}},` +
		`"causes":[{"database":"d","table":"p","columns":["id"],"on_delete":true,"on_update":true}],"filter":{"Omit":null,"Only":["w"],"Hash":null,"Where":"","HashIfSent":["x"]},` +
		`"hash_key":"ab","matched":["w"],"reviewed":2}`
)

func TestWhatIsStoredOpensWhole(t *testing.T) {
	at := new(checkpoint)
	for stored, value := range map[string]any{storedCheckpoint: at, storedTable: new(tableDetail)} {
		check.OK(t, json.Unmarshal([]byte(stored), value))
		check.Equal(t, string(check.Must(json.Marshal(value))), stored)
	}
	check.Equal(t, uint64(at.next()), 2<<38+400+7)
}

func TestGuardsOfARotationDoNotAddUp(t *testing.T) {
	var known secrets
	for i := range 1000 {
		known.addGuard(fmt.Sprintf("t_%x1", i), choose.Filter{Omit: []string{fmt.Sprint("c", i%2)}})
		check.Equal(t, len(known.Guards) <= manyGuards, true)
	}
	check.Equal(t, known.guard("t_01").Omit, []string{"c0", "c1"})
	check.Equal(t, known.guard("u_01").Fingerprint(), 0)
}

// A clause that is taken as proved must leave a shape that rows can be read in.
func FuzzAlterations(f *testing.F) {
	for _, clauses := range []string{
		"ADD a enum('x') NOT NULL AFTER id, DROP v", "CHANGE id n int, RENAME INDEX `PRIMARY` TO p", "ADD d decimal(4,2) DEFAULT -1.5 FIRST, MODIFY v varchar(9), ENGINE=InnoDB",
	} {
		f.Add(clauses)
	}
	var table tableDetail
	check.OK(f, json.Unmarshal([]byte(storedTable), &table))
	table.Shape.Columns[1].Expression = ""
	f.Fuzz(func(t *testing.T, clauses string) {
		a := newAlteration(table.Shape, choose.Filter{}, false)
		for _, clause := range (&parser{driver.Syntax{}.Tokens(clauses, maxTokens)}).list() {
			if !a.apply(clause) {
				return
			}
		}
		check.Equal(t, a.find(a.Key[0]) >= 0, true)
		for i, c := range a.Columns {
			check.Equal(t, a.find(c.Name), i)
			check.Must(driver.ParseType(c.Type))
		}
	})
}
