// Package pgtest gives tests a real PostgreSQL. Tests that use it have the build tag postgres.
package pgtest

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
)

// image spares each server but the first its initdb, which takes longer than most tests do.
var image = sync.OnceValues(func() (pgserver.Image, error) { return pgserver.NewImage(context.Background()) })

// Start returns a server that lasts as long as the test. All of a process's have one system identifier.
func Start(t testing.TB, settings ...string) *pgserver.Server {
	t.Helper()
	data, err := image()
	check.OK(t, err)
	s, err := data.Start(t.Context(), settings...)
	check.OK(t, err)
	t.Cleanup(func() { check.OK(t, s.Remove()) })
	return s
}

// StartOther is Start for a server with a system identifier of its own.
func StartOther(t testing.TB, settings ...string) *pgserver.Server {
	t.Helper()
	s, err := pgserver.New(t.Context(), "", settings...)
	check.OK(t, err)
	t.Cleanup(func() { check.OK(t, s.Remove()) })
	return s
}

// Yen is a locale whose money has no decimals.
const Yen = "ja_JP.UTF-8"

// AddYen restarts a server so that it knows that locale, which the machine need not have compiled.
func AddYen(t testing.TB, s *pgserver.Server) {
	t.Helper()
	if output, err := exec.Command("localedef", "-i", "ja_JP", "-f", "UTF-8", filepath.Join(s.Dir, Yen)).CombinedOutput(); err != nil {
		t.Fatalf("localedef, which needs the package locales: %v: %s", err, output)
	}
	s.Env = append(s.Env, "LOCPATH="+s.Dir)
	check.OK(t, s.Stop(t.Context(), pgserver.Fast))
	check.OK(t, s.Start(t.Context()))
}

// SQL runs statements on a connection of their own, and returns the rows of the last as psql -At would.
func SQL(t testing.TB, url, statements string) string {
	t.Helper()
	conn, err := pgconn.Connect(context.Background(), url)
	check.OK(t, err)
	defer conn.Close(context.Background())
	return On(t, conn, statements)
}

// On is SQL on an open connection.
func On(t testing.TB, conn *pgconn.PgConn, statements string) string {
	t.Helper()
	results, err := conn.Exec(context.Background(), statements).ReadAll()
	if err != nil {
		t.Fatalf("%.300s: %v", statements, err)
	}
	var lines []string
	for _, row := range results[len(results)-1].Rows {
		var fields []string
		for _, field := range row {
			fields = append(fields, string(field))
		}
		lines = append(lines, strings.Join(fields, "|"))
	}
	return strings.Join(lines, "\n")
}
