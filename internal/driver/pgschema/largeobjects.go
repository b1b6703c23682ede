package pgschema

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

// largeObjectPiece is how many bytes are read at once.
const largeObjectPiece = 4 << 20

// largeObjectsSQL lists them in order, each with its owner and the digests of its pieces.
var largeObjectsSQL = fmt.Sprintf(`SELECT oid::bigint, lomowner::regrole::text, ARRAY(
		WITH RECURSIVE pieces (n, size, digest) AS (
			SELECT -1, %d, '' UNION ALL
			SELECT n + 1, length(bytes), md5(bytes) FROM pieces, lo_get(oid, (n + 1)::bigint * %[1]d, %[1]d) bytes WHERE size = %[1]d)
		SELECT digest FROM pieces WHERE n >= 0 ORDER BY n)
	FROM pg_largeobject_metadata ORDER BY 1`, largeObjectPiece)

type largeObject struct {
	OID     int64
	Owner   string
	Digests []string
}

func (s *side) largeObjects(ctx context.Context) ([]largeObject, error) {
	rows, _ := s.conn.Query(ctx, largeObjectsSQL) // the rows have its error
	objects, err := pgx.CollectRows(rows, pgx.RowToStructByPos[largeObject])
	return objects, pg.Plain(err)
}

// copyLargeObjects brings the target's up to date, since the stream has none.
func (c *Clone) copyLargeObjects(ctx context.Context) (hasChanged bool, err error) {
	wanted, err := c.wantedLargeObjects(ctx)
	if err != nil || len(wanted)+len(c.copiedObjects) == 0 {
		return false, err
	}
	present, err := c.target.largeObjects(ctx)
	gone := c.copiedObjects
	c.copiedObjects = map[int64]bool{}
	for _, o := range wanted {
		c.copiedObjects[o.OID] = true
		delete(gone, o.OID)
		i, exists := slices.BinarySearchFunc(present, o.OID, func(other largeObject, oid int64) int { return cmp.Compare(other.OID, oid) })
		isOther := !exists || !slices.Equal(present[i].Digests, o.Digests)
		if err == nil && isOther {
			hasChanged, err = true, c.copyLargeObject(ctx, o)
		}
		if err == nil && !c.NoOwner && (isOther || present[i].Owner != o.Owner) {
			err = c.target.run(ctx, fmt.Sprintf("ALTER LARGE OBJECT %d OWNER TO %s", o.OID, o.Owner))
		}
	}
	for oid := range gone {
		hasChanged, err = true, cmp.Or(err, c.target.run(ctx, fmt.Sprintf(unlinkSQL, oid)))
	}
	if err != nil {
		return false, fmt.Errorf("cannot copy the large objects: %w", pg.Plain(err))
	}
	return hasChanged, nil
}

const unlinkSQL = "SELECT lo_unlink(oid) FROM pg_largeobject_metadata WHERE oid = %d"

// referringSQL gives a query for each column that can name a large object.
const referringSQL = `SELECT ARRAY(SELECT format('SELECT ARRAY(SELECT DISTINCT %I::oid::bigint FROM ONLY %s WHERE %1$I IS NOT NULL)', attname, attrelid::regclass)
	FROM pg_attribute JOIN pg_type t ON t.oid = atttypid JOIN pg_class c ON c.oid = attrelid
	WHERE 'oid'::regtype IN (t.oid, typbasetype) AND attnum > 0 AND relkind = 'r' AND relnamespace::regnamespace::text !~ '^(pg_|information_schema$|logplayer)')`

// wantedLargeObjects returns all of the source's, unless something is kept from the target. It then gets those that its rows name.
func (c *Clone) wantedLargeObjects(ctx context.Context) ([]largeObject, error) {
	all, err := c.source.largeObjects(ctx)
	if len(all) == 0 || !slices.ContainsFunc(slices.Collect(maps.Values(c.source.Tables)), c.lacksSome) {
		return all, err
	}
	var queries []string
	named := map[int64]bool{}
	err = c.target.conn.QueryRow(ctx, referringSQL).Scan(&queries)
	for i := 0; err == nil && i < len(queries); i++ {
		var oids []int64
		err = c.target.conn.QueryRow(ctx, queries[i]).Scan(&oids)
		for _, oid := range oids {
			named[oid] = true
		}
	}
	return slices.DeleteFunc(all, func(o largeObject) bool { return !named[o.OID] }), pg.Plain(err)
}

func (c *Clone) copyLargeObject(ctx context.Context, o largeObject) error {
	err := c.target.run(ctx, fmt.Sprintf(unlinkSQL+"; SELECT lo_create(%[1]d)", o.OID))
	for i := 0; err == nil && i < len(o.Digests); i++ {
		var piece []byte
		offset := int64(i) * largeObjectPiece
		err = c.source.conn.QueryRow(ctx, "SELECT lo_get($1::oid, $2::bigint, $3::int)", o.OID, offset, largeObjectPiece).Scan(&piece)
		if err == nil {
			_, err = c.target.conn.Exec(ctx, "SELECT lo_put($1::oid, $2::bigint, $3::bytea)", o.OID, offset, piece)
		}
	}
	return err
}
