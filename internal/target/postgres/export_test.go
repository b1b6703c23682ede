//go:build postgres

package postgres

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// Connect returns a connection such as a store writes on.
func Connect(ctx context.Context, url string) (*pgconn.PgConn, error) {
	w, err := newWriter(ctx, check.Must(pg.ParseURL(url)), Options{})
	if err != nil {
		return nil, err
	}
	return w.conn, nil
}
