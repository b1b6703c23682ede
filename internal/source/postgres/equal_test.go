//go:build postgres

package postgres_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/log/remote"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/ops/verify"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// sameDatabase waits, and then compares all tables of the source and the target: their rows, types, keys and partitions.
func (r *rig) sameDatabase() {
	r.Helper()
	check.OK(r, r.wait(false))
	pgtest.SameTables(r, r.server.URL("copy"), r.server.URL("postgres"))
}

func (r *rig) snapshotOf(target string, take func(*pb.SnapshotTargetResponse) error) error {
	return rpc.Each(check.Must(r.admin.SnapshotTarget(r.Context(), &pb.SnapshotTargetRequest{Target: target})), take)
}

// sameInShard has the source's own server read a key-value target's rows, and compare them with its tables.
func (r *rig) sameInShard(target string) {
	r.Helper()
	rows := map[string][]string{}
	check.OK(r, r.snapshotOf(target, func(response *pb.SnapshotTargetResponse) error {
		for _, record := range response.GetPart().GetRecords() {
			rows[record.GetTable()] = append(rows[record.GetTable()], string(record.GetValue()))
		}
		return nil
	}))
	conn := r.session()
	for _, t := range r.source().GetTables() {
		name, only := t.GetName(), "ONLY "
		if !r.selectorOf(target).TakesTable(name) {
			continue
		}
		if pgtest.On(r, conn, "SELECT relkind FROM pg_class WHERE oid = '"+name+"'::regclass") == "p" {
			only = ""
		}
		stored := fmt.Sprintf("SELECT to_jsonb(jsonb_populate_record(NULL::%s, j)) || (j - ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = '%[1]s'::regclass)) "+
			"FROM jsonb_array_elements($json$[%s]$json$) j", name, strings.Join(rows[name], ","))
		own := "SELECT to_jsonb(whole.*) FROM " + only + name + " whole"
		if differing := pgtest.On(r, conn, fmt.Sprintf("SELECT left(d::text, 300) FROM ((%s EXCEPT ALL %s) UNION ALL (%[2]s EXCEPT ALL %[1]s)) d LIMIT 4", stored, own)); differing != "" {
			r.Fatalf("%s differs in target %s:\n%s", name, target, differing)
		}
		delete(rows, name)
	}
	check.Equal(r, slices.Collect(maps.Keys(rows)), nil)
}

// verifyWithLog runs what `logplayer verify` does for a key-value target.
func (r *rig) verifyWithLog(target string) (result verify.Result, differences []string) {
	r.Helper()
	conn := check.Must(rpc.Dial(r.Config.Listen))
	defer conn.Close()
	result, err := verify.Run(r.Context(), verify.Options{
		Log: remote.Over(conn), Progress: func(_, _ uint64) {}, Audit: func() ([]*pb.AuditRecord, error) { return nil, nil },
		Selector: r.selectorOf(target),
		Snapshot: func(take func(*pb.SnapshotTargetResponse) error) error { return r.snapshotOf(target, take) },
		Differs: func(table string, key []byte, problem string) {
			differences = append(differences, fmt.Sprintf("%s %s %s", table, key, problem))
		},
	})
	check.OK(r, err)
	return result, differences
}

// mutations calls f for each one in the log since the last call, as it is there.
func (r *rig) mutations(f func(span.Entry, span.Mutation)) {
	r.Helper()
	check.OK(r, r.wait(true))
	conn := check.Must(rpc.Dial(r.Config.Listen))
	defer conn.Close()
	log := remote.Over(conn)
	d := check.Must(log.Describe(r.Context(), r.read))
	for s, err := range log.Read(r.Context(), d.At, d.End.Index(), nil) {
		for e := range check.Must(s, err).Entries() {
			for m := range e.Mutations() {
				f(e, m)
			}
		}
	}
	r.read = d.End.Index()
}

// copies returns the widest kind of copy of each table that has begun since the last call.
func (r *rig) copies() map[string]span.Copy {
	r.Helper()
	kinds := map[string]span.Copy{}
	r.mutations(func(_ span.Entry, m span.Mutation) {
		if old := kinds[m.Table()]; m.Copied() && (old == span.NoCopy || m.Copy() < old) {
			kinds[strings.Clone(m.Table())] = m.Copy()
		}
	})
	return kinds
}

func (r *rig) selectorOf(target string) span.Selector {
	return r.Config.Targets[slices.IndexFunc(r.Config.Targets, func(t config.Target) bool { return t.Name == target })].Selector
}

func (r *rig) records(target string) (n int) {
	r.Helper()
	check.OK(r, r.snapshotOf(target, func(part *pb.SnapshotTargetResponse) error {
		n += len(part.GetPart().GetRecords())
		return nil
	}))
	return n
}
