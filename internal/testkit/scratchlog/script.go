package scratchlog

import (
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/span"
)

// A Script takes a source's table through all that a store has said it is able to take. It leaves no rows behind.
type Script struct{ Stages []Stage }

// A Stage is the steps that check one thing. Each goes on from the one before.
type Stage struct {
	Name  string
	Steps []Step
}

// ScriptKeys are all the keys that a script uses.
var ScriptKeys = []string{"a", "b", "c", "d", "e"}

// IsTable reports whether a table's name is Table, or that of a script.
func IsTable(name string) bool { return name == Table || strings.HasPrefix(name, Table+"_") }

// large has more digits than a float64 keeps.
const large = "9007199254740993"

// A scriptWriter knows the table as of the latest step. The steps' rows are written out in full, and not worked out
// with the helpers that a store may use.
type scriptWriter struct {
	Script
	span.Abilities
	tables  [2]string // the table's name before and after it is renamed
	schema  span.Schema
	schemas span.Schemas
	shown   []string
}

// Script returns the script for some abilities, which is empty if there are none. No other ledger's has its tables.
func (l *Ledger) Script(abilities span.Abilities) Script {
	name := Table + "_" + l.prefix
	w := &scriptWriter{Abilities: abilities, tables: [2]string{name + "first", name + "second"}}
	w.define(w.tables[0], idColumn, numberColumn(2, "n"), textColumn(3, "body"), textColumn(4, "note"))
	if w.Merges {
		w.partialPuts()
	}
	if w.Migrates {
		w.alters()
		w.copies()
		w.drop()
	}
	return w.Script
}

var idColumn = textColumn(1, "id")

func textColumn(id uint32, name string) span.Column {
	return span.Column{Name: name, ID: id, LogicalType: "string", PostgresType: "text", PostgresModifier: -1}
}

func numberColumn(id uint32, name string) span.Column {
	return span.Column{Name: name, ID: id, LogicalType: "long", PostgresType: "bigint", PostgresModifier: -1}
}

// define gives the table its next schema, and returns the one before.
func (w *scriptWriter) define(table string, columns ...span.Column) (before span.Schema) {
	before, w.schema = w.schema, must(span.NewSchema(table, columns, []string{"id"}))
	w.schemas = w.schemas.With(w.schema)
	return before
}

func (w *scriptWriter) stage(name string) { w.Stages = append(w.Stages, Stage{Name: name}) }

// shows sets the rows that readers see from the next step on. A row is its key, a space, and its other members.
func (w *scriptWriter) shows(rows ...string) { w.shown = rows }

func (w *scriptWriter) step(what, rule string, mutations ...span.Mutation) *Step {
	want := map[string]Rows{w.tables[0]: {}, w.tables[1]: {}}
	for _, row := range w.shown {
		m := w.put(row)
		want[m.Table()][string(m.Key())] = m.Value()
	}
	stage := &w.Stages[len(w.Stages)-1]
	stage.Steps = append(stage.Steps, Step{What: what, Rule: rule, mutations: mutations, schemas: w.schemas, want: want})
	return &stage.Steps[len(stage.Steps)-1]
}

func (w *scriptWriter) put(row string) span.Mutation {
	key, members, _ := strings.Cut(row, " ")
	return span.Put(w.schema.Table(), []byte(key), fmt.Appendf(nil, `{"id":%q,%s}`, key, members)).WithSchema(w.schema.ID())
}

func (w *scriptWriter) delete(key string) span.Mutation {
	return span.NewMutation(span.OpDelete, w.schema.Table(), []byte(key), fmt.Appendf(nil, `{"id":%q}`, key)).WithSchema(w.schema.ID())
}

func (w *scriptWriter) truncate() span.Mutation {
	return span.Truncate(w.schema.Table()).WithSchema(w.schema.ID())
}

func (w *scriptWriter) fill() {
	w.shows(`a "n":`+large+`,"body":"A","note":"x"`, `b "n":2,"body":"B","note":null`)
	w.step("two puts with a schema", "Store a source's rows under their keys", w.put(w.shown[0]), w.put(w.shown[1]))
}

func (w *scriptWriter) partialPuts() {
	w.stage("partial puts")
	w.fill()
	w.shows(`a "n":`+large+`,"body":"A","note":null`, w.shown[1])
	w.step("a partial put", "Lay it over the stored row, and keep every digit of a number", w.put(`a "n":`+large+`,"note":null`).AsPartial())
	w.shows(w.shown[0], `c "n":3,"body":"B","note":"y"`)
	w.step("a partial put that changes the key", "Lay it over the row that the replaced delete before it removes",
		w.delete("b").AsReplaced(), w.put(`c "n":3,"note":"y"`).AsPartial())
	w.shows(w.shown[0], w.shown[1], `e "n":6,"body":"D","note":"z"`)
	w.step("partial puts to a row of the same entry", "Merge with what the transaction has written so far",
		w.put(`d "n":4,"body":"D","note":null`), w.put(`d "n":5,"note":null`).AsPartial(),
		w.delete("d").AsReplaced(), w.put(`e "n":6,"note":"z"`).AsPartial())
	w.shows()
	w.step("a truncate", "Remove the table's rows", w.truncate())
}

func (w *scriptWriter) alters() {
	w.stage("alters")
	w.fill()
	const rule = "Give each stored row the new columns. Columns are the same if their ids are"
	before := w.define(w.tables[0], idColumn, numberColumn(2, "total"), textColumn(3, "body"), textColumn(5, "state"), textColumn(6, "extra"))
	w.shows(`a "total":`+large+`,"body":"A","state":"new","extra":null`, `b "total":2,"body":"B","state":"new","extra":null`)
	w.step("an alter that renames, drops and adds columns", rule, span.Alter(w.schema, span.Alteration{Before: before, Defaults: []byte(`{"state":"new"}`)}))

	earlier := w.put(`b "total":2,"body":"C","state":"old","extra":null`)
	before = w.define(w.tables[0], idColumn, numberColumn(2, "total"), textColumn(3, "body"))
	w.shows(`a "total":`+large+`,"body":"A"`, `b "total":2,"body":"C"`, `c "total":3,"body":"D"`)
	w.step("an alter between two puts", "Apply it in its place, to the rows that came before it",
		earlier, span.Alter(w.schema, span.Alteration{Before: before}), w.put(w.shown[2]))

	before = w.define(w.tables[1], w.schema.Columns()...)
	w.step("the rename of the table", "Move the rows from the table of the schema before to that of the mutation",
		span.Alter(w.schema, span.Alteration{Before: before}), span.Alter(before, span.Alteration{Kind: span.DropTable}))
}

const apart = "Keep the mutations of a copy apart from the table, durably, and show the old rows until its end"

func (w *scriptWriter) mark(kind span.AlterKind, before span.Schema) span.Mutation {
	return span.Alter(w.schema, span.Alteration{Kind: kind, Before: before}).AsCopied(span.RepairCopy)
}

func (w *scriptWriter) copied(row string) span.Mutation { return w.put(row).AsCopied(span.RepairCopy) }

func inCopy(mutations ...span.Mutation) []span.Mutation {
	for i, m := range mutations {
		mutations[i] = m.InCopy(span.RepairCopy)
	}
	return mutations
}

func (w *scriptWriter) copies() {
	w.stage("copies")
	before := w.define(w.tables[1], idColumn, textColumn(2, "total"), textColumn(3, "body"))
	w.step("the beginning of a copy", apart, w.mark(span.BeginCopy, before))
	w.step("copied rows", apart, w.copied(`a "total":"1","body":"E"`), w.copied(`b "total":"2","body":"F"`)).DuringCopy = true
	w.step("changes during a copy", apart, inCopy(w.delete("b"), w.put(`d "total":"4","body":"G"`))...)
	last := `d "total":"4","body":"G"`
	if w.Merges {
		last = `d "total":"5","body":"G"`
		w.step("partial puts during a copy", apart, inCopy(w.put(`d "total":"5"`).AsPartial(), w.put(`c "total":"6"`).AsPartial(),
			w.delete("c").AsReplaced(), w.put(`e "total":"7"`).AsPartial())...)
	}
	w.shows(`a "total":"1","body":"E"`, last)
	w.step("the end of a copy", "Replace the table's rows with the copy's. A partial put to a row that the copy lacks does nothing",
		w.mark(span.EndCopy, before))

	begin, end, stray := w.mark(span.BeginCopy, w.schema), w.mark(span.EndCopy, w.schema), w.copied(`e "total":"8","body":"H"`)
	w.step("the beginning of a second copy", apart, begin, stray)
	w.step("a cancelled copy", "Throw the copy away, and leave the table", span.Alter(w.schema, span.Alteration{Kind: span.CancelCopy}))
	w.step("the beginning of a third copy", apart, begin, stray)
	w.shows(`b "total":"9","body":"I"`)
	w.step("a copy that began again", "Throw away an unfinished copy when another begins", begin, w.copied(w.shown[0]), end)
	w.step("a truncate during a copy", apart, begin, stray, w.truncate().InCopy(span.RepairCopy))
	w.shows(`c "total":"10","body":"J"`)
	w.step("the end of a truncated copy", "Apply a truncate during a copy to the copy", w.copied(w.shown[0]), end)
}

func (w *scriptWriter) drop() {
	w.stage("a drop")
	w.step("the beginning of a copy", apart, w.mark(span.BeginCopy, w.schema), w.copied(`a "total":"11","body":"K"`))
	w.shows()
	w.step("a drop", "Remove the table's rows, and any copy", span.Alter(w.schema, span.Alteration{Kind: span.DropTable}))
}
