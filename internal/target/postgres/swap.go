package postgres

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/logplayer/logplayer/internal/driver/pg"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// Merging a large copy into its table, or building its indexes, would hold up every other table of the target. So its indexes
// are built beforehand on another connection, and the copy then takes the table's place if nobody could tell.

//go:embed replaceable.sql
var replaceableSQL string

// PrepareCopy implements connector.CopyPreparer.
func (s *Store) PrepareCopy(ctx context.Context, log string, schema span.Schema, structure []byte) error {
	var source pb.PostgresTable
	name, err := tableName(schema.Table())
	if err := cmp.Or(err, proto.Unmarshal(structure, &source)); err != nil {
		return err
	}
	conn, err := connect(ctx, s.url)
	if err != nil {
		return pg.Plain(err)
	}
	defer closeConn(conn)
	t := &transaction{pipeline: pipeline{writer: &writer{conn: conn, Options: s.Options}, ctx: ctx}, log: log}
	found, ok, err := t.findCopy(name)
	if !ok {
		return pg.Plain(err)
	}
	err = inOrder(func() error { return t.addMissingKey(found, schema.Key()) }, func() error { return run(ctx, conn, "BEGIN") },
		func() error { return t.buildIndexes(found, found, source.GetIndexes(), nil) }, func() error { return run(ctx, conn, "COMMIT") })
	if err == nil && found.Schema == ownSchema { // the table's readers have had statistics, and a new table's have not
		err = run(ctx, conn, "ANALYZE "+found.SQL()+"; COMMENT ON TABLE "+found.SQL()+" IS 'A complete copy'")
	}
	return pg.Plain(err)
}

// dropForCopy drops the table and gives its privileges to its copy, if that can take its place.
func (r *reshaping) dropForCopy(found pg.Name) (dropped bool, err error) {
	if !r.hasOnlySourceKey() || r.Partitions != nil || r.KeepDropped {
		return false, nil
	}
	required := map[string]bool{}
	for _, c := range r.Before.Columns() {
		required[c.Name] = c.Required
	}
	for _, g := range r.recorded.structure.GetGenerated() {
		required[g.GetColumn().GetName()] = g.GetColumn().GetRequired()
	}
	indexes := []string{}
	for _, x := range r.recorded.structure.GetIndexes() {
		indexes = append(indexes, x.GetName(), interimName(r.tab.name, x))
	}
	own, err := json.Marshal(map[string]any{"columns": required, "indexes": indexes, "collations": r.recorded.structure.GetCollations()})
	if err != nil {
		return false, err
	}
	isReplaceable := func() bool {
		var answer string
		answer, err = queryValue(r.ctx, r.conn, replaceableSQL, r.tab.name.SQL(), found.SQL(), string(own))
		return answer != ""
	}
	if !isReplaceable() {
		return false, err
	}
	// Readers queue behind this lock, so a long query has the rows merged instead.
	err = r.attempt(func() error {
		return run(r.ctx, r.conn, "SET LOCAL lock_timeout = '200ms'; LOCK TABLE "+r.tab.name.SQL()+
			"; SELECT set_config('lock_timeout', current_setting('"+idleTimeoutParameter+"'), true)")
	}, func(code string) bool { return code == codeLockTimeout })
	if errors.Is(err, errUndone) {
		return false, nil
	}
	if err != nil || !isReplaceable() {
		return false, err
	}
	grants, err := queryList(r.ctx, r.conn, `SELECT statement FROM (
			SELECT c.oid, privilege_type, is_grantable, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
			FROM pg_class c, aclexplode(relacl) WHERE c.oid IN ($1::regclass, $2::regclass) AND grantee <> relowner) granted,
		LATERAL (SELECT CASE WHEN oid = $2::regclass THEN format('REVOKE ALL ON %s FROM %s', $2::regclass, role)
			ELSE format('GRANT %s ON %s TO %s %s', privilege_type, $2::regclass, role, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END) END) spelled (statement)
		ORDER BY oid = $1::regclass`, r.tab.name.SQL(), found.SQL())
	if err != nil {
		return false, err
	}
	return true, run(r.ctx, r.conn, strings.Join(append(grants, "DROP TABLE "+r.tab.name.SQL()), "; "))
}

// hasOnlySourceKey reports whether the table's primary key, or its lack of one, is from its source.
func (r *reshaping) hasOnlySourceKey() bool {
	var key []string
	if i := slices.IndexFunc(r.d.Indexes, func(x index) bool { return x.Primary != "" }); i >= 0 {
		key = r.d.Indexes[i].Keys
	}
	return r.Before.ID() != 0 && slices.Equal(key, r.Before.Key())
}
