package pg

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// A Place is one database of one running server, by whatever name it was reached. A system
// identifier would not do, since a server that was cloned has its original's.
type Place struct{ Server, Database string }

// PlaceSQL is an expression for a Place, as JSON.
const PlaceSQL = `json_build_object('Server', extract(epoch FROM pg_postmaster_start_time()) || ' ' || current_setting('port'), 'Database', current_database())`

// Identify returns the place that a URL leads to, as a text to compare.
func Identify(ctx context.Context, url URL) (string, error) {
	config, err := url.Config(nil)
	if err != nil {
		return "", err
	}
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return "", Plain(err)
	}
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, "SELECT "+PlaceSQL).ReadAll()
	if err != nil {
		return "", Plain(err)
	}
	return string(results[0].Rows[0][0]), nil
}

// The SQLSTATEs of a connection that is turned away.
const (
	CodeNotAuthorized      = "28000"
	CodeWrongPassword      = "28P01"
	CodeNoDatabase         = "3D000"
	CodeNoPrivilege        = "42501"
	CodeTooManyConnections = "53300"
)

// Explain turns an error of a check on a database into a problem with a remedy.
func Explain(url URL, err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return problem.Errorf("%v does not answer in time", url).Fix("Check the address, the network between, and whether the server hangs")
	}
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); !connecting {
		if problem.Remedy(err) != "" {
			return err
		}
		return problem.Errorf("%w", err).Fix("See the server's log, and what its user may do")
	}
	remedy := "Start the server, or correct `url`"
	switch code := Code(err); {
	case code == CodeWrongPassword:
		remedy = "Correct the user and password in `url`, or in the password file"
	case code == CodeNotAuthorized && strings.Contains(err.Error(), "pg_hba.conf"):
		remedy = "Give pg_hba.conf a line `host DATABASE USER ADDRESS scram-sha-256`, with the database's name and not the word replication, and run: SELECT pg_reload_conf();"
	case code == CodeNotAuthorized:
		remedy = "Correct the user in `url`, or make it: CREATE ROLE … LOGIN"
	case code == CodeNoDatabase:
		remedy = "Correct the database in `url`, or make it: CREATE DATABASE …"
	case code == CodeNoPrivilege:
		remedy = "Let its user in: GRANT CONNECT ON DATABASE … TO …"
	case code == CodeTooManyConnections:
		remedy = "End other connections, or raise the limit that it names"
	}
	return problem.Errorf("%v: %w", url, err).Fix("%s", remedy)
}
