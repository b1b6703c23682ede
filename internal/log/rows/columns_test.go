package rows

import (
	"testing"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func TestASourcesColumnWhoseNameIsTakenGetsANumber(t *testing.T) {
	schemaOf := func(names ...string) span.Schema {
		var columns []span.Column
		for _, name := range names {
			columns = append(columns, span.Column{Name: name, PostgresType: "text"})
		}
		return check.Must(span.NewSchema("t", columns, nil))
	}
	format := check.Must(formatOf(schemaOf("_time", "Code", "code", "a b")))
	check.Equal(t, column.Indexes(format.Fields), map[string]int{"_time_2": 0, "Code_2": 1, "code": 2, "a b": 3})

	_, err := formatOf(schemaOf("_time", "_time_2"))
	check.Error(t, err, `needs the name "_time_2"`)
}
