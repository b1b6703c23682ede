package record_test

import (
	"testing"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestNamesInsideAStructAreMadeSafe(t *testing.T) {
	naming := record.Naming{Sanitize: column.Sanitize}
	named, _ := naming.Apply(jsonFormat("`a b`:array<struct<`x,y`:long,Code:long,_time:long>>"))
	check.Equal(t, column.Format(named.Fields), "a_b:array<struct<x_y:long,Code:long,_time:long>>")

	// Later fields take no column from an earlier one, even if it is their own name.
	naming.Columns, naming.Renamed = named.Fields, map[string]string{"a b": "a_b"}
	named, _ = naming.Apply(jsonFormat("`a b`:array<struct<`x,y`:long,Code:long,_time:long,x_y:long,code:long>>"))
	check.Equal(t, decode(t, named, []byte(`{"a b":[{"code":1,"x_y":2,"Code":3,"x,y":4,"_time":5}]}`)), "{a_b=[{x_y=4 Code=3 _time=5 x_y_2=2 code_2=1}]}")
	check.Contains(t, decode(t, named, []byte(`{"a b":[{"x,y":"z"}]}`)), `field "a b.0.x,y"`)
}

func TestNamedInOrder(t *testing.T) {
	format := jsonFormat("_rescued:long,ID:long,id:long,`US Gross`:long")
	format.Rescue = true
	check.Equal(t, decode(t, format.NamedInOrder(), []byte(`{"_rescued":1,"id":2,"ID":3,"US Gross":4,"x":5}`)),
		`{_rescued_2=1 ID=3 id_2=2 US Gross=4 _rescued={"x":5}}`)
}
