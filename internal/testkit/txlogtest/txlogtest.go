// Package txlogtest is the contract that every kind of log keeps, as its users see it.
package txlogtest

import (
	"bytes"
	"iter"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/log/remote"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/daemontest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A Subject is an empty log named main, with room for 64 MiB.
type Subject struct {
	// Writer takes appends. Reader serves the log under test, and may be the same.
	Writer, Reader *daemontest.Daemon
	// Trim has the log lose the entries up to an index, and perhaps more. It may append.
	Trim func(index uint64)
}

type trial struct {
	*testing.T
	Subject
	client  *client.Client
	conn    *grpc.ClientConn // to the reader
	log     txlog.Log
	indexes []uint64 // of the entries that count has appended
}

// Run checks the contract. Each part builds on the log that the one before has left.
func Run(t *testing.T, s Subject) {
	conn, c := check.Must(rpc.Dial(s.Reader.Config.Listen)), check.Must(client.New(s.Writer.Config.Listen, client.Options{}))
	defer conn.Close()
	defer c.Close()
	r := &trial{t, s, c, conn, remote.Over(conn), nil}
	for _, part := range []func(){r.producers, r.ranges, r.selectors, r.following, r.strangers, r.schemas, r.largest, r.trimming} {
		part()
	}
}

func (r *trial) describe(index uint64) txlog.Description {
	var d txlog.Description
	check.Eventually(r, time.Minute, "a description", func() (ok bool) {
		var err error
		d, err = r.log.Describe(r.Context(), index)
		return err == nil
	})
	return d
}

func (r *trial) append(p *client.Producer, checkpoint string, mutations ...span.Mutation) uint64 {
	r.Helper()
	_, err := p.AppendWithCheckpoint(r.Context(), []byte(checkpoint), mutations...)
	check.OK(r, err)
	index, err := p.Flush(r.Context())
	check.OK(r, err)
	return index
}

// count appends entries that each put their number, into the table even or odd.
func (r *trial) count(p *client.Producer, n int) {
	for range n {
		number := len(r.indexes)
		text := strconv.Itoa(number)
		r.indexes = append(r.indexes, r.append(p, text, span.Put([]string{"even", "odd"}[number%2], nil, []byte(text))))
	}
}

func (r *trial) open() *client.Producer {
	p, err := r.client.Producer(r.Context(), client.ProducerOptions{Name: "counter"})
	check.OK(r, err)
	return p
}

func (r *trial) producers() {
	p := r.open()
	d := r.describe(0)
	check.Equal(r, []any{d.Name, d.Base.Index(), d.At}, []any{"main", uint64(0), d.Base})
	check.Equal(r, r.read(d.Base, d.End.Index()), nil)
	r.count(p, 3)
	r.Writer.Restart(r)
	r.count(p, 2)
	check.OK(r, p.Close(r.Context()))
	r.Writer.Restart(r)
	p = r.open()
	check.Equal(r, p.Progress(), client.Progress{Number: 5, Index: r.indexes[4], Checkpoint: []byte("4")})
	r.count(p, 1)
	check.OK(r, p.Close(r.Context()))
	check.Equal(r, r.describe(0).End.LogID(), d.End.LogID())
}

// read returns the indexes of a range's entries, once it has checked that the spans cover just that range.
func (r *trial) read(after span.Position, to uint64, selectors ...span.Selector) (indexes []uint64) {
	at := after
	for s, err := range r.log.Read(r.Context(), after, to, selectors) {
		check.OK(r, err)
		check.Equal(r, s.From().Under(0), at)
		for e := range s.Entries() {
			indexes = append(indexes, e.Index())
		}
		at = s.To().Under(0)
	}
	check.Equal(r, at, r.describe(to).At)
	return indexes
}

// ranges starts and ends at every index, whether that is an entry's or a hole.
func (r *trial) ranges() {
	end := r.describe(0).End.Index()
	for from := range end {
		for to := from + 1; to <= end; to++ {
			var want []uint64
			for _, index := range r.indexes {
				if from < index && index <= to {
					want = append(want, index)
				}
			}
			check.Equal(r, r.read(r.describe(from).At, to), want)
		}
	}
	check.Equal(r, r.describe(end+1).At, span.Position{})
}

func (r *trial) selectors() {
	d := r.describe(0)
	check.Equal(r, r.read(d.Base, d.End.Index(), check.Must(span.NewSelector([]string{"odd"}, 0, 0))), []uint64{r.indexes[1], r.indexes[3], r.indexes[5]})
	check.Equal(r, r.read(d.Base, d.End.Index(), check.Must(span.NewSelector([]string{"none"}, 0, 0))), nil)
}

// one appends a transaction, and returns it as a reader that was waiting gets it.
func (r *trial) one(mutations ...span.Mutation) span.Entry {
	next, stop := iter.Pull2(r.log.Read(r.Context(), r.describe(0).End, txlog.Follow, nil))
	defer stop()
	p := r.open()
	index := r.append(p, "", mutations...)
	check.OK(r, p.Close(r.Context()))
	if end := r.describe(0).End.Index(); end < index {
		r.Fatalf("entry %d is acknowledged, and the log ends at %d", index, end)
	}
	for {
		s, err, _ := next()
		check.OK(r, err)
		for e := range s.Entries() {
			check.Equal(r, e.Index(), index)
			return e
		}
	}
}

func (r *trial) following() {
	for m := range r.one().Mutations() {
		r.Fatalf("an empty entry has %v", m)
	}
}

func (r *trial) refused(after span.Position, to uint64, cause string) {
	r.Helper()
	for _, err := range r.log.Read(r.Context(), after, to, nil) {
		check.Error(r, err, cause)
		check.Equal(r, status.Code(err), codes.OutOfRange)
		return
	}
	r.Fatalf("no error after %v", after)
}

func (r *trial) strangers() {
	at, end := r.describe(r.indexes[1]).At, r.describe(0).End
	forked := span.NewPosition(at.LogID(), at.Timeline()+1, at.Index(), 0)
	r.refused(span.NewPosition(at.LogID()+1, at.Timeline(), at.Index(), 0), end.Index(), "it belongs to log")
	r.refused(forked, end.Index(), "another timeline")
	r.refused(span.NewPosition(end.LogID(), end.Timeline(), end.Index()+1, 0), txlog.Follow, "past its end")
	r.refused(at, end.Index()+1, "past its end")
	check.Equal(r, status.Code(r.log.SetHolds(r.Context(), []txlog.Hold{{Name: "h", At: forked}})), codes.OutOfRange)
	check.OK(r, r.log.SetHolds(r.Context(), []txlog.Hold{{Name: "h", At: at}}))
	check.OK(r, r.log.SetHolds(r.Context(), []txlog.Hold{{Name: "h", Release: true}}))
}

func (r *trial) typed() {
	e := r.one(span.Put("typed", nil, []byte(`{"n":1}`)))
	var columns []span.Column
	for m := range e.Mutations() {
		schema, _ := e.Schema(m)
		columns = schema.Columns()
	}
	check.Equal(r, columns, []span.Column{{Name: "n", Type: "long"}})
}

func (r *trial) schemas() {
	conn := check.Must(rpc.Dial(r.Writer.Config.Listen))
	defer conn.Close()
	check.Must(pb.NewLogClient(conn).CreateTable(r.Context(), &pb.CreateTableRequest{Schema: &pb.Schema{Table: "typed", Columns: []*pb.Column{{Name: "n", Type: "long"}}}}))
	r.typed()

	// The end may be a hole, and rows still reach it.
	end, rows := r.describe(0).End, 0
	columns := []*pb.Column{{Name: "n", Type: "long"}}
	call := check.Must(pb.NewRowsClient(r.conn).ReadRows(r.Context(), &pb.ReadRowsRequest{To: rpc.FromPosition(end), Tables: []string{"typed"}, Columns: columns}))
	check.OK(r, rpc.Each(call, func(response *pb.ReadRowsResponse) error { rows += len(response.GetArrow()); return nil }))
	check.Equal(r, rows > 0, true)
}

func (r *trial) largest() {
	value, size := bytes.Repeat([]byte("x"), limit.Entry-16), 0
	for m := range r.one(span.Put("t", nil, value)).Mutations() {
		size += len(m.Value())
	}
	check.Equal(r, size, len(value))
}

func (r *trial) trimming() {
	old, end := r.describe(r.indexes[0]).At, r.describe(0).End
	r.Trim(end.Index())
	r.Writer.Restart(r)
	r.typed() // schemas and producers outlast what they were written with
	check.Equal(r, check.Must(r.client.Progress(r.Context(), "counter")).Number, 10)
	d := r.describe(0)
	check.Equal(r, d.At, span.Position{})
	r.refused(old, d.End.Index(), "is trimmed")
	r.refused(span.Position{}, d.End.Index(), "is trimmed")
	if entries := r.read(d.Base, d.End.Index()); d.Base.Index() < end.Index() || len(entries) == 0 {
		r.Fatalf("after trimming to %d, the log has %v from %v", end.Index(), entries, d.Base)
	}
}
