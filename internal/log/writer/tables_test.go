package writer

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/descriptor"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func declare(name, columns string, key ...string) record.Table {
	return record.Table{Name: name, Columns: check.Must(column.ParseList(columns)), Key: key}
}

func (r *rig) create(t record.Table) span.Schema {
	r.t.Helper()
	schema, _, err := r.CreateTable(t)
	check.OK(r.t, err)
	return schema
}

func (r *rig) refuses(t record.Table, cause string) {
	r.t.Helper()
	_, _, err := r.CreateTable(t)
	check.Error(r.t, err, cause)
}

func (r *rig) bindDuration(table string) uint64 {
	message := new(durationpb.Duration).ProtoReflect().Descriptor()
	return check.Must(r.BindMessage(table, string(message.FullName()), descriptor.Files(message))).ID()
}

// validate returns a transaction as the log would append it, with a line for each mutation, or else the error.
func (r *rig) validate(mutations ...span.Mutation) string {
	t := rpc.Transaction{Transaction: check.Must(span.NewTransaction(mutations...))}
	batch, _, err := r.ValidateBatch(rpc.Batch{First: 1, Transactions: []rpc.Transaction{t}})
	if err != nil {
		return err.Error()
	}
	var lines []string
	for m := range batch.Transactions[0].Mutations() {
		key := "no key"
		if m.Key() != nil {
			key = "<" + string(m.Key()) + ">"
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%v %s %s %s", m.Op(), m.Table(), key, m.Value())))
	}
	return strings.Join(lines, "\n")
}

func putRecord(value string) span.Mutation { return span.Put("t", nil, []byte(value)) }

func deleteRecord(value string) span.Mutation {
	return span.NewMutation(span.OpDelete, "t", nil, []byte(value))
}

func TestEqualValuesGiveOneKey(t *testing.T) {
	for _, c := range []struct {
		kind, key    string
		values, keys []string
	}{
		{"long", "7", []string{`7`, `"007"`, `7.0`, `0.7e1`}, []string{"07", "7.0"}},
		{"decimal(5,2)", "1.50", []string{`1.5`, `"1.500"`}, []string{"1.5"}},
		{"string", `é"`, []string{`"é\""`, `"\u00e9\u0022"`}, nil},
		{"string", "", []string{`""`}, nil},
		{"boolean", "false", []string{`false`}, nil},
		{"binary", `\x00ff`, []string{`"AP8="`}, []string{`\x00FF`}},
		{"date(days)", "1970-01-02", []string{`1`, `"1970-01-02"`}, []string{"1"}},
		{"timestamp_ntz", "2024-03-05 00:00:00.000000", []string{`"2024-03-05T00:00:00"`}, []string{"2024-03-05"}},
		{"timestamp(ms,Europe/Berlin)", "1970-01-01T00:00:01.000000Z", []string{`1000`, `"1970-01-01 01:00:01"`}, []string{"1970-01-01T02:00:01+02:00"}},
	} {
		r := newRig(t)
		r.create(declare("t", "k:"+c.kind, "k"))
		r.restart()
		for _, value := range c.values {
			record := `{"k":` + value + `}`
			check.Equal(t, r.validate(putRecord(record), deleteRecord(record)), "put t <"+c.key+"> "+record+"\ndelete t <"+c.key+"> "+record)
		}
		for _, key := range append(c.keys, c.key) {
			check.Equal(t, r.validate(span.Delete("t", []byte(key))), "delete t <"+c.key+">")
		}
	}
}

func TestAKeyOfSeveralColumns(t *testing.T) {
	r := newRig(t)
	table := declare("t", "name:string not null,_rescued:long,ID:string,id:long", "_rescued", "ID")
	table.Rescue = true
	r.create(table)
	const whole, key = `{"name":"x","ID":"a","_rescued":"01","id":5}`, `<[1,"a"]>`
	check.Equal(t, r.validate(putRecord(whole)), "put t "+key+" "+whole)
	check.Equal(t, r.validate(span.Delete("t", []byte(`[ "1", "\u0061" ]`))), "delete t "+key)
	check.Equal(t, r.validate(deleteRecord(`{"ID":"a","_rescued":1}`)), "delete t "+key) // targets would miss `name` in it
	check.Equal(t, r.validate(span.Truncate("t")), "truncate t no key")
	for cause, m := range map[string]span.Mutation{
		`field "ID": it is in the table's key, and has no fitting value`: putRecord(`{"name":"x","_rescued":1,"ID":2}`),
		`field "name": it is required`:                                   deleteRecord(`{"ID":"a","_rescued":1,"id":5}`),
		`it was sent with the key "other"`:                               span.Put("t", []byte("other"), []byte(whole)),
		"not a JSON array of the 2 values":                               span.Delete("t", []byte("[1]")),
		`field "_rescued": expected long, not the string "x"`:            span.Delete("t", []byte(`["x","a"]`)),
		`field "ID": expected string, not null`:                          span.Delete("t", []byte(`[1,null]`)),
		"over the limit of 16 KiB":                                       putRecord(`{"name":"x","_rescued":1,"ID":"` + strings.Repeat("a", 16<<10) + `"}`),
	} {
		check.Contains(t, r.validate(m), cause)
	}
}

func TestAKeyCannotChange(t *testing.T) {
	r := newRig(t)
	r.refuses(declare("t", "a:json", "a"), "of the type json")
	r.refuses(declare("t", "a:double", "a"), "of the type double")
	r.refuses(declare("t", "a:long", "b"), "no column")
	r.create(declare("t", "a:long", "a"))
	r.refuses(declare("t", "a:long,b:long", "b"), `key is ["a"], and cannot become ["b"]`)
	check.Equal(t, r.create(declare("t", "a:long,b:long")).Key(), []string{"a"})
}

func TestADeadLetterTakesItsRecordsPlace(t *testing.T) {
	r := newRig(t)
	table := declare("t", "seconds:short,nanos:integer", "seconds")
	table.DeadLetters = "bad"
	r.create(table)
	id := r.bindDuration("t")
	r.restart()
	message := func(value string) span.Mutation { return putRecord(value).WithSchema(id) }
	const letter = `put bad no key {"table":"t","cause":`
	check.Equal(t, strings.Split(r.validate(
		putRecord(`{"seconds":1}`), putRecord(`[1]`), putRecord(""), putRecord("7\x00"), putRecord("7\xff"),
		message("\x08\x02"), message("\x08\x80\x80\x40"), message("\x08"), span.Delete("t", []byte("x")),
	), "\n"), []string{
		`put t <1> {"seconds":1}`,
		letter + `"a record must be a JSON object, not an array","record":"[1]","op":"put"}`,
		letter + `"it is empty, and not a JSON object","record":"","op":"put"}`,
		letter + `"a record must be a JSON object, not 7","bytes":"NwA=","op":"put"}`,
		letter + `"a record must be a JSON object, not 7","bytes":"N/8=","op":"put"}`,
		"put t <2> \x08\x02",
		letter + `"field \"seconds\": it is out of range for short","bytes":"CICAQA==","op":"put"}`,
		letter + `"malformed protobuf","bytes":"CA==","op":"put"}`,
		letter + `"its key \"x\": field \"seconds\": expected short, not the string \"x\"","record":"","key":"eA==","op":"delete"}`,
	})
}

func TestADeadLetterTableStaysFitForItsLetters(t *testing.T) {
	r := newRig(t)
	r.create(declare("other", "a:long"))
	table := declare("t", "a:long")
	for name, cause := range map[string]string{"t": "its own dead-letter table", "other": "is no dead-letter table"} {
		table.DeadLetters = name
		r.refuses(table, cause)
	}
	table.DeadLetters = "bad"
	r.create(table)
	r.refuses(record.DeadLetterTable("bad").With(declare("bad", "more:long")), "so it cannot be changed")
	check.Error(t, r.DropTable("bad"), `is the dead-letter table of "t"`)
	check.OK(t, r.DropTable("t"))
	check.OK(t, r.DropTable("bad"))
}

func TestADroppedTableCanComeBackInAnotherShape(t *testing.T) {
	r := newRig(t)
	first := r.create(declare("t", "seconds:long,nanos:integer"))
	bound := putRecord("\x08\x02").WithSchema(r.bindDuration("t"))
	check.OK(t, r.DropTable("t"))
	r.restart()
	check.Error(t, r.DropTable("t"), `there is no table "t"`)
	check.Contains(t, r.validate(bound), `table "t" has been dropped`)
	check.Equal(t, r.validate(putRecord("anything")), "put t no key anything")

	for _, other := range []record.Table{declare("t", "seconds:short,nanos:integer"), declare("t", "seconds:long,nanos:integer", "seconds")} {
		r.create(other)
		r.restart()
		check.Contains(t, r.validate(bound), "dropped and registered anew", "Bind the message again")
		check.Contains(t, r.validate(bound.WithSchema(r.bindDuration("t"))), "put t ")
		check.Equal(t, r.IsReplaced(first), true)
		check.OK(t, r.DropTable("t"))
	}
	r.create(declare("t", "seconds:long,nanos:integer,more:string"))
	check.Equal(t, r.validate(bound), "put t no key \x08\x02")
	check.Equal(t, r.keeps(first), []bool{true})
}
