package pgschema

import (
	"cmp"
	"context"
	"fmt"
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

// copyLargeObjects gives the target those that it lacks or has otherwise, since the stream has none.
func (c *Clone) copyLargeObjects(ctx context.Context) error {
	wanted, err := c.source.largeObjects(ctx)
	if len(wanted) == 0 {
		return err
	}
	present, err := c.target.largeObjects(ctx)
	for _, o := range wanted {
		i, exists := slices.BinarySearchFunc(present, o.OID, func(other largeObject, oid int64) int { return cmp.Compare(other.OID, oid) })
		if err == nil && (!exists || !slices.Equal(present[i].Digests, o.Digests)) {
			err = c.copyLargeObject(ctx, o)
		}
		if err == nil && !c.NoOwner && (!exists || present[i].Owner != o.Owner || !slices.Equal(present[i].Digests, o.Digests)) {
			err = c.target.run(ctx, fmt.Sprintf("ALTER LARGE OBJECT %d OWNER TO %s", o.OID, o.Owner))
		}
	}
	if err != nil {
		return fmt.Errorf("cannot copy the large objects: %w", pg.Plain(err))
	}
	return nil
}

func (c *Clone) copyLargeObject(ctx context.Context, o largeObject) error {
	err := c.target.run(ctx, fmt.Sprintf("SELECT lo_unlink(oid) FROM pg_largeobject_metadata WHERE oid = %d; SELECT lo_create(%[1]d)", o.OID))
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
