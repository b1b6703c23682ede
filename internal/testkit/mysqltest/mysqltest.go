package mysqltest

import (
	"context"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// Start returns a server that lasts as long as the test.
func Start(t testing.TB, flags ...string) *Server {
	t.Helper()
	s, err := New(t.Context(), flags...)
	check.OK(t, err)
	t.Cleanup(s.Remove)
	return s
}

// SQL runs statements on a connection of their own. It returns their rows, with | between fields and nothing for NULL.
func (s *Server) SQL(t testing.TB, statements string) string {
	t.Helper()
	conn, err := s.Connect(context.Background())
	check.OK(t, err)
	defer conn.Close()
	return On(t, conn, statements)
}

// On is SQL on an open connection.
func On(t testing.TB, conn *mysql.Conn, statements string) string {
	t.Helper()
	rows, err := conn.Query(context.Background(), statements)
	if err != nil {
		t.Fatalf("%.300s: %v", statements, err)
	}
	var lines []string
	for _, row := range rows {
		lines = append(lines, strings.Join(row, "|"))
	}
	return strings.Join(lines, "\n")
}
