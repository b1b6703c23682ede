//go:build mysql

package mysql_test

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
	"github.com/logplayer/logplayer/internal/testkit/securetest"
)

func TestConnections(t *testing.T) {
	dir := t.TempDir()
	securetest.NewAuthority(filepath.Join(dir, "ca")).Issue(filepath.Join(dir, "own"), "server", time.Hour)
	securetest.NewAuthority(filepath.Join(dir, "other"))
	s := mysqltest.Start(t, "--ssl-cert="+dir+"/own.crt", "--ssl-key="+dir+"/own.key", "--sql-mode=ANSI_QUOTES,NO_BACKSLASH_ESCAPES")
	s.SQL(t, "CREATE USER app@localhost IDENTIFIED BY 'p@ss'")
	connect := func(login, query string) (*mysql.Conn, error) {
		return check.Must(mysql.ParseURL("mysql://"+login+"@"+s.Addr+"/db?"+query, func(path string) string { return filepath.Join(dir, path) })).Connect(t.Context())
	}
	for query, isSecured := range map[string]bool{"": true, "ssl-mode=disabled": false, "ssl-ca=ca.crt": true, "ssl-ca=ca.crt&ssl-mode=VERIFY_IDENTITY": true} {
		conn := check.Must(connect("app:p%40ss", query))
		check.Equal(t, mysqltest.On(t, conn, "SHOW STATUS LIKE 'Ssl_cipher'") != "Ssl_cipher|", isSecured)
		conn.Close()
	}
	_, err := connect("app:p%40ss", "ssl-ca=other.crt")
	check.Error(t, err, "unknown authority")
	_, err = connect("app:wrong", "")
	check.Error(t, err, "Access denied", "(error 1045). Check the URL's user and password")

	conn := check.Must(connect("root", ""))
	defer conn.Close()
	check.Equal(t, mysqltest.On(t, conn, `SELECT "a\tb", NULL, 1.5e0; DO 1; SELECT `+mysql.Literal("'é")), "a\tb||1.5\n'é")
	check.Equal(t, mysql.Code(conn.Exec(t.Context(), "DO 1; SELECT * FROM mysql.none; DO 1")), 1146)
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	check.Error(t, conn.Exec(ctx, "DO SLEEP(600)"), "canceled")
}
