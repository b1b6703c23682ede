package delta

import (
	"fmt"
	"testing"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/parquetfile"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/spantest"
	"github.com/logplayer/logplayer/span"
)

// theirFile writes a data file as another engine would, with a row for each JSON record.
func theirFile(t *testing.T, files *memory, withStats bool, records ...string) action {
	fields := check.Must(column.ParseList("_log:string,_value:string"))
	batch := column.NewBatch(fields)
	decoder := check.Must(record.Format{Fields: fields}.NewDecoder(batch))
	for _, r := range records {
		check.OK(t, decoder.Decode([]byte(r), batch.AddRow()))
	}
	file := check.Must(new(parquetfile.Writer).Write(batch, batch.Columns, nil))
	a := &add{Path: fmt.Sprintf("part-%d.parquet", latest(files).version), Size: int64(len(file.Data)), DataChange: true}
	if withStats {
		a.Stats = statistics(file)
	}
	check.OK(t, files.Create(t.Context(), a.Path, file.Data))
	return action{Add: a}
}

func removeAll(files *memory) (actions []action) {
	for _, a := range latest(files).files {
		actions = append(actions, a.removal(0, true))
	}
	return actions
}

func TestAReseedRemovesNoRowThatLogPlayerDidNotWrite(t *testing.T) {
	const ours, users = `{"_log":"main"}`, `{"_value":"theirs"}`
	for _, withStats := range []bool{true, false} {
		for name, c := range map[string]struct {
			files   *memory
			records []string
			refused bool
		}{
			"their table":            {theirs(t, "n:long"), []string{users}, true},
			"their insert":           {newMemory(), []string{users}, true},
			"their insert, merged":   {newMemory(), []string{ours, users}, true},
			"only our rows, merged":  {newMemory(), []string{ours, ours}, false},
			"only our rows, in ours": {theirs(t, "n:long"), nil, false},
		} {
			t.Run(fmt.Sprint(name, withStats), func(t *testing.T) {
				s := open(t, c.files)
				check.OK(t, s.Apply(t.Context(), "main", rowOf(0, `{"n":1}`, span.Column{Name: "n", Type: "long"})))
				if c.records != nil {
					commitAsOther(t, c.files, theirFile(t, c.files, withStats, c.records...))
				}
				empty := func() error { return s.Empty(t.Context(), "main", span.Move(spantest.At(1), spantest.At(0))) }
				if c.refused {
					before := latest(c.files).version
					check.Error(t, s.CheckReseed(t.Context(), "main"), "rows that LogPlayer did not write", "a new table")
					check.Error(t, empty(), "rows that LogPlayer did not write")
					check.Equal(t, latest(c.files).version, before)
					commitAsOther(t, c.files, removeAll(c.files)...)
				}
				check.OK(t, s.CheckReseed(t.Context(), "main"))
				check.OK(t, empty())
				check.Equal(t, len(latest(c.files).files), 0)
			})
		}
	}
}

func TestAReseedIsRefusedWhileAnotherLogHasRows(t *testing.T) {
	files := newMemory()
	s := open(t, files)
	count(t, s, 0, 2)
	check.OK(t, s.Apply(t.Context(), "west", span.Move(span.Position{}, spantest.At(1))))
	commitAsOther(t, files, theirFile(t, files, false, `{"_log":"main"}`))
	check.OK(t, s.CheckReseed(t.Context(), "main"))

	check.OK(t, s.Apply(t.Context(), "west", counting(1, 2)))
	check.Error(t, s.CheckReseed(t.Context(), "main"), `the logs ["west"] feed the table too`)
	commitAsOther(t, files, removeAll(files)...)
	check.OK(t, s.CheckReseed(t.Context(), "main"))
}

func TestAReseedIsRefusedIfTheEmptiedTableWouldRejectItsRows(t *testing.T) {
	schemaOf := func(table, postgresType string) span.Schema {
		return check.Must(span.NewSchema(table, []span.Column{{Name: "n", PostgresType: postgresType}}, nil))
	}
	s := open(t, newMemory())
	check.OK(t, s.Apply(t.Context(), "main", rowOf(0, `{"n":1}`, span.Column{Name: "n", PostgresType: "bigint"})))
	check.OK(t, s.CheckReseed(t.Context(), "main", schemaOf("t", "text"), schemaOf("u", "text")))
	check.Error(t, s.CheckReseed(t.Context(), "main", schemaOf("t", "bigint"), schemaOf("u", "text")), `no rows of table "u"`, "a Delta table of its own")

	s = open(t, theirs(t, "n:long"))
	check.OK(t, s.CheckReseed(t.Context(), "main", schemaOf("t", "bigint")))
	check.Error(t, s.CheckReseed(t.Context(), "main", schemaOf("t", "text")), "with the engine that made it")
}
