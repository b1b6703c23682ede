package rows_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// e2e/spark has every type, as Spark and a Delta table see it.

type rig struct {
	*testing.T
	addr string
	conn *grpc.ClientConn
}

func start(t *testing.T, config string) rig {
	addr := daemontest.Start(t, config).Config.Listen
	conn := check.Must(rpc.Dial(addr))
	t.Cleanup(func() { conn.Close() })
	return rig{t, addr, conn}
}

func columns(list string) (described []*pb.Column) {
	for _, f := range check.Must(column.ParseList(list)) {
		described = append(described, &pb.Column{Name: f.Name, Type: f.String()})
	}
	return described
}

func (r rig) create(table, list string) {
	check.Must(pb.NewLogClient(r.conn).CreateTable(r.Context(), &pb.CreateTableRequest{Schema: &pb.Schema{Table: table, Columns: columns(list)}}))
}

func (r rig) append(mutations ...span.Mutation) {
	c := check.Must(client.New(r.addr, client.Options{}))
	defer c.Close()
	p := check.Must(c.Producer(r.Context(), client.ProducerOptions{}))
	check.Must(p.Append(r.Context(), mutations...))
	check.OK(r, p.Close(r.Context()))
}

func put(table, value string) span.Mutation { return span.Put(table, nil, []byte(value)) }

// whole asks for all that the log has.
func (r rig) whole(list string, tables ...string) *pb.ReadRowsRequest {
	d := check.Must(pb.NewLogClient(r.conn).Describe(r.Context(), new(pb.DescribeRequest)))
	return &pb.ReadRowsRequest{After: d.GetBase(), To: d.GetEnd(), Tables: tables, Columns: columns(list)}
}

// read returns each row as JSON, and the size of the largest chunk.
func (r rig) read(request *pb.ReadRowsRequest) (rows []string, largest int, err error) {
	var chunk, text bytes.Buffer
	err = rpc.Each(check.Must(pb.NewRowsClient(r.conn).ReadRows(r.Context(), request)), func(response *pb.ReadRowsResponse) error {
		chunk.Write(response.GetArrow())
		if response.GetMore() {
			return nil
		}
		largest = max(largest, chunk.Len())
		for reader := check.Must(ipc.NewReader(&chunk)); reader.Next(); {
			check.OK(r, array.RecordToJSON(reader.RecordBatch(), &text))
		}
		return nil
	})
	return strings.Fields(text.String()), largest, err
}

// columnsOf leaves out those that every table has.
func (r rig) columnsOf(tables ...string) (string, error) {
	response, err := pb.NewRowsClient(r.conn).GetColumns(r.Context(), &pb.GetColumnsRequest{Tables: tables})
	var list []string
	for _, c := range response.GetColumns() {
		list = append(list, c.GetName()+":"+c.GetType())
	}
	const metadata = "_log:string,_index:long,_ordinal:integer,_time:timestamp,_table:string,_op:string,_key:string,"
	return strings.TrimPrefix(strings.Join(list, ","), metadata), err
}

func TestColumnsAreThoseOfAllTheTables(t *testing.T) {
	r := start(t, "")
	r.create("a1", "id:long not null,who:struct<name:string>")
	r.create("a2", "who:struct<age:integer>,note:string")
	r.create("b", "id:string")
	for tables, want := range map[string]string{
		"a1":       "id:long,who:struct<name:string>",
		"a2 a1":    "id:long,who:struct<name:string,age:integer>,note:string",
		"a*":       "id:long,who:struct<name:string,age:integer>,note:string,_value:string",
		"b other":  "id:string,_value:string",
		"no-table": "_value:string",
	} {
		check.Equal(t, check.Must(r.columnsOf(strings.Fields(tables)...)), want)
	}
	_, err := r.columnsOf()
	check.Error(t, err, `table "b"`, `column "id"`, "Read fewer tables")
}

func TestRowsOfManySchemasKeepTheLogsOrder(t *testing.T) {
	r := start(t, "")
	const tables, count = 20, 30_000
	for i := range tables {
		r.create(fmt.Sprint("t", i), fmt.Sprintf("own%d:string,n:long", i))
	}
	var mutations []span.Mutation
	var want []string
	for n := range count {
		table := fmt.Sprint("t", n/3%tables)
		mutations = append(mutations, put(table, fmt.Sprintf(`{"n":%d}`, n)))
		want = append(want, fmt.Sprintf(`{"_table":%q,"n":%d}`, table, n))
	}
	r.append(mutations...)
	got, _, err := r.read(r.whole("_table:string,n:long"))
	check.OK(t, err)
	check.Equal(t, got, want)
}

func TestAnEntryThatGrowsAsColumnsIsCutIntoChunks(t *testing.T) {
	r := start(t, "")
	r.create("t", "n:long")
	mutations, wide := make([]span.Mutation, 2000), "n:long"
	for i := range mutations {
		mutations[i] = put("t", "{}")
	}
	for i := range 300 {
		wide += fmt.Sprintf(",c%d:long", i)
	}
	r.append(mutations...)
	rows, largest, err := r.read(r.whole(wide))
	check.OK(t, err)
	check.Equal(t, len(rows), len(mutations))
	check.Equal(t, largest < 2<<20, true)
}

func TestARecordThatDoesNotFitIsNamed(t *testing.T) {
	r := start(t, "")
	r.create("t", "id:long")
	r.append(put("t", `{"id":1}`), span.Delete("plain", []byte("k")))
	r.append(put("t", `{"id":2}`), put("plain", "text"))
	for list, want := range map[string]string{
		"id:long":       `entry 2, record 2, of table "plain": it has no schema`,
		"_value:string": `entry 1, record 1, of table "t": it has none of the query's columns`,
		"id:string":     `entry 1, record 1, of table "t": column "id" is long in the table, and cannot become string`,
	} {
		_, _, err := r.read(r.whole(list))
		check.Error(t, err, want)
		check.Equal(t, status.Code(err), codes.FailedPrecondition)
	}
	rows, _, err := r.read(r.whole("_op:string", "plain"))
	check.OK(t, err)
	check.Equal(t, rows, []string{`{"_op":"delete"}`, `{"_op":"put"}`})
}

func TestBadRequestsGetNoRows(t *testing.T) {
	r := start(t, "")
	r.append(put("t", "text"))
	for _, test := range []struct {
		spoil func(*pb.ReadRowsRequest)
		code  codes.Code
		want  string
	}{
		{func(q *pb.ReadRowsRequest) { q.Columns = nil }, codes.InvalidArgument, "no column"},
		{func(q *pb.ReadRowsRequest) { q.Columns[0].Type = "variant" }, codes.InvalidArgument, `"variant" is not a type`},
		{func(q *pb.ReadRowsRequest) { q.Columns = columns("_index:string") }, codes.InvalidArgument, `"_index" is long`},
		{func(q *pb.ReadRowsRequest) { q.Columns = columns("a:long,a:long") }, codes.InvalidArgument, "one name"},
		{func(q *pb.ReadRowsRequest) { q.Columns = columns("a:array<long not null>") }, codes.InvalidArgument, "not null"},
		{func(q *pb.ReadRowsRequest) { q.After, q.To = q.GetTo(), q.GetAfter() }, codes.InvalidArgument, "before its start"},
		{func(q *pb.ReadRowsRequest) { q.After.LogId++ }, codes.OutOfRange, "another log"},
		{func(q *pb.ReadRowsRequest) { q.To.Timeline++ }, codes.OutOfRange, "another timeline"},
		{func(q *pb.ReadRowsRequest) { q.To.Index++ }, codes.OutOfRange, "past the log's end"},
	} {
		request := r.whole("_value:string")
		test.spoil(request)
		rows, _, err := r.read(request)
		check.Error(t, err, test.want)
		check.Equal(t, status.Code(err), test.code)
		check.Equal(t, len(rows), 0)
	}
}

func TestATrimmedRangeFails(t *testing.T) {
	r := start(t, "log: {max_bytes: 1MiB}")
	r.append(put("t", "text"))
	request := r.whole("_value:string")
	for range 20 {
		r.append(put("t", strings.Repeat("x", 100_000)))
	}
	_, _, err := r.read(request)
	check.Error(t, err, "entry 1 is trimmed")
	check.Equal(t, status.Code(err), codes.OutOfRange)
}

func TestADaemonThatPlaysARemoteLogHasItsRows(t *testing.T) {
	r := start(t, "")
	r.create("t", "id:long")
	r.append(put("t", `{"id":1}`))
	player := start(t, "log: {url: 'grpc://"+r.addr+"'}")
	rows, _, err := player.read(player.whole("_log:string,id:long"))
	check.OK(t, err)
	check.Equal(t, rows, []string{`{"_log":"main","id":1}`})
	_, err = player.columnsOf("t")
	check.Error(t, err, "only plays a remote log", "give a schema")
}

func TestAReadCountsAsAStream(t *testing.T) {
	r := start(t, "limits: {streams: 1}")
	c := check.Must(client.New(r.addr, client.Options{}))
	defer c.Close()
	p := check.Must(c.Producer(t.Context(), client.ProducerOptions{}))
	_, _, err := r.read(r.whole("_value:string"))
	check.Error(t, err, "its limit of 1 streams")
	check.OK(t, p.Close(t.Context()))
	check.Eventually(t, time.Minute, "room for the read", func() bool { _, _, err := r.read(r.whole("_value:string")); return err == nil })
}
