package rows_test

import (
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// ownColumns returns a table's columns, after LogPlayer's own.
func (r rig) ownColumns(table string) string {
	response := check.Must(pb.NewRowsClient(r.conn).GetColumns(r.Context(), &pb.GetColumnsRequest{Tables: []string{table}}))
	var items []string
	for _, c := range response.GetColumns()[len(record.Metadata):] {
		items = append(items, column.Quote(c.GetName())+":"+c.GetType())
	}
	return strings.Join(items, ",")
}

func TestAFieldKeepsItsColumnAsItsTableGrows(t *testing.T) {
	r := start(t, "")
	r.create("t", "Code:json,_time:timestamp(Asia/Tokyo),`a b`:struct<`X,`:long>")
	r.append(put("t", `{"Code":[1],"_time":"2024-03-05 09:00","a b":{"X,":2}}`))
	r.create("t", "code:long,Code:json,_time:timestamp,`a b`:struct<`x,`:long,`X,`:long>")
	r.append(put("t", `{"code":3,"Code":"c","a b":{"x,":4}}`))
	check.Equal(t, r.ownColumns("t"), "Code:string,_time_2:timestamp,`a b`:struct<`X,`:long,`x,_2`:long>,code_2:long")
	rows, _, err := r.read(r.whole(r.ownColumns("t"), "t"))
	check.OK(t, err)
	check.Equal(t, strings.Join(rows, " "), strings.Join([]string{
		`{"Code":"[1]","_time_2":"2024-03-05T00:00:00Z","a b":{"X,":2,"x,_2":null},"code_2":null}`,
		`{"Code":"\"c\"","_time_2":null,"a b":{"X,":null,"x,_2":4},"code_2":3}`,
	}, " "))
}

func TestATableThatWasRegisteredAnewHasOnlyItsPresentColumns(t *testing.T) {
	r := start(t, "")
	r.create("t", "id:long,old:string")
	check.Must(pb.NewLogClient(r.conn).DropTable(r.Context(), &pb.DropTableRequest{Table: "t"}))
	check.Equal(t, r.ownColumns("t"), "id:long,old:string")
	r.create("t", "id:string")
	check.Equal(t, r.ownColumns("t"), "id:string")
}
