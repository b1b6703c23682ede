package server_test

import (
	"fmt"
	"testing"

	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/row/column"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

type rig struct {
	*testing.T
	daemon *daemontest.Daemon
	conn   *grpc.ClientConn
}

func start(t *testing.T, config string) *rig {
	r := &rig{T: t, daemon: daemontest.Start(t, config)}
	r.connect()
	return r
}

func (r *rig) connect() {
	conn := check.Must(rpc.Dial(r.daemon.Config.Listen))
	r.Cleanup(func() { conn.Close() })
	r.conn = conn
}

func (r *rig) restart() {
	r.daemon.Restart(r.T)
	r.connect()
}

// send opens the producer "p", and sends it one batch with a transaction for each list of records.
func (r *rig) send(first uint64, transactions ...[]string) error {
	batch := &pb.Batch{FirstNumber: first}
	for _, records := range transactions {
		t := new(pb.Transaction)
		for _, record := range records {
			table, value := record[:1], record[1:]
			t.Mutations = append(t.Mutations, &pb.Mutation{Table: table, Value: []byte(value)})
		}
		batch.Transactions = append(batch.Transactions, t)
	}
	call := check.Must(pb.NewLogClient(r.conn).Append(r.Context()))
	check.OK(r, call.Send(&pb.AppendRequest{Step: &pb.AppendRequest_Open{Open: &pb.Open{Producer: "p"}}}))
	check.Must(call.Recv())
	check.OK(r, call.Send(&pb.AppendRequest{Step: &pb.AppendRequest_Batch{Batch: batch}}))
	check.OK(r, call.CloseSend())
	return rpc.Each(call, func(*pb.AppendResponse) error { return nil })
}

func (r *rig) counts() (counts []string) {
	for _, c := range check.Must(pb.NewAdminClient(r.conn).Status(r.Context(), new(pb.StatusRequest))).GetTables() {
		counts = append(counts, fmt.Sprintf("%s: %d rescued, %d dead", c.GetName(), c.GetRescued(), c.GetDead()))
	}
	return counts
}

// entries returns the tables and keys of each entry's mutations.
func (r *rig) entries() (entries []string) {
	c := check.Must(client.New(r.daemon.Config.Listen, client.Options{}))
	defer c.Close()
	for e, err := range c.Read(r.Context(), client.ReadOptions{}) {
		check.OK(r, err)
		var mutations []string
		for m := range e.Mutations() {
			schema, _ := e.Schema(m)
			mutations = append(mutations, schema.Table()+string(m.Key()))
		}
		entries = append(entries, fmt.Sprint(mutations))
	}
	return entries
}

func TestOnlyRecordsThatAreAppendedAreCounted(t *testing.T) {
	r := start(t, `tables: [{name: a, columns: "id:long", key: id, rescue: true, dead_letters: bad}, {name: b, columns: "id:long", key: [id]}]`)
	mixed := []string{`a{"id":1,"more":1}`, `anot JSON`, `a{"id":2}`, `a{"more":1}`}
	check.Error(t, r.send(1, mixed, []string{`a{"id":3,"more":1}`, `a[]`, `b[]`}, mixed), `transaction 2: record 3, for table "b"`)
	check.Equal(t, r.counts(), []string{"a: 1 rescued, 2 dead"})
	check.Error(t, r.send(1, mixed), "where 2 comes next")
	check.Equal(t, r.counts(), []string{"a: 1 rescued, 2 dead"})

	r.restart()
	check.Equal(t, r.counts(), []string{"a: 0 rescued, 0 dead"})
	check.OK(t, r.send(2, []string{`a[]`, `b{"id":"4"}`}, []string{`a[]`}))
	check.Equal(t, r.counts(), []string{"a: 0 rescued, 2 dead"})
	check.Equal(t, r.entries(), []string{"[a1 bad a2 bad]", "[bad b4]", "[bad]"})
}

func TestAProducersOwnDeadLetterIsCounted(t *testing.T) {
	r := start(t, `tables: [{name: a, columns: "id:long", dead_letters: z}, {name: b, columns: "table:string"}]`)
	check.OK(t, r.send(1, []string{`z{"table":"a","cause":"a short row"}`, `z{"table":"b"}`, `b{"table":"a"}`}))
	check.Equal(t, r.counts(), []string{"a: 0 rescued, 1 dead"})
}

func TestAddsKeepsWhatATableHas(t *testing.T) {
	r := start(t, "")
	create := func(schema *pb.Schema, list string, adds bool) (string, error) {
		for _, f := range check.Must(column.ParseList(list)) {
			schema.Columns = append(schema.Columns, &pb.Column{Name: f.Name, Type: f.String()})
		}
		response, err := pb.NewLogClient(r.conn).CreateTable(r.Context(), &pb.CreateTableRequest{Schema: schema, Adds: adds})
		got := response.GetSchema()
		text := fmt.Sprint(got.GetKey(), " ", got.GetRescue(), " ", got.GetDeadLetters())
		for _, c := range got.GetColumns() {
			text += ", " + c.GetName() + ":" + c.GetType()
		}
		return text, err
	}
	_, err := create(&pb.Schema{Table: "t"}, "a:long", true)
	check.Error(t, err, `there is no table "t"`)
	check.Must(create(&pb.Schema{Table: "t", Key: []string{"at"}, Rescue: true, DeadLetters: "bad"}, "at:timestamp not null,who:struct<age:long>", false))
	r.restart()
	check.Equal(t, check.Must(create(&pb.Schema{Table: "t"}, "note:json,who:struct<pet:string>,at:timestamp(UTC)", true)),
		"[at] true bad, at:timestamp(UTC) not null, who:struct<age:long,pet:string>, note:json")
	for list, cause := range map[string]string{"note:long": "cannot become long", "n:long not null": "cannot be required", "note:json,note:long": `named "note"`} {
		_, err = create(&pb.Schema{Table: "t"}, list, true)
		check.Error(t, err, cause)
	}
}

func TestATableOfTheConfigCannotBeDropped(t *testing.T) {
	r := start(t, `tables: [{name: a, columns: "id:long"}]`)
	_, err := pb.NewLogClient(r.conn).DropTable(r.Context(), &pb.DropTableRequest{Table: "a"})
	check.Error(t, err, "stands in the config")
}
