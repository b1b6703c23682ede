//go:build e2e && mysql && postgres

package mysql_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
)

func TestRouteNamesTheShardThatHasARow(t *testing.T) {
	s := &site{T: t, source: mysqltest.Start(t), folder: t.TempDir()}
	s.source.SQL(t, "CREATE DATABASE shop")
	words := []string{"Acme", "BOLT ", "Straße", "Zoë", "42", "Émile", "X", "Yes", ""}
	s.sql(`CREATE TABLE one (k varchar(9) PRIMARY KEY); CREATE TABLE two (n int, k varchar(9) CHARSET latin1, mood enum('👍','👎') CHARSET utf8mb4 COLLATE utf8mb4_bin, PRIMARY KEY (n, k));
		INSERT INTO one VALUES ('` + strings.Join(words, "'), ('") + "'); INSERT INTO two SELECT 1, k, '👎' FROM one")
	s.startDaemon(fmt.Sprintf("[{name: even, url: %q, partition: 0/2}, {name: odd, url: %q, partition: 1/2}]", s.source.URL("even"), s.source.URL("odd")))
	s.wait()
	for _, word := range words {
		for table, value := range map[string]string{"one": word, "two": fmt.Sprintf("[1,%q]", word)} {
			var route struct {
				Values []struct{ Targets []struct{ Name string } }
			}
			check.OK(t, json.Unmarshal(check.Must(exec.Command(binary, "route", "--json", "--addr", s.daemon.Addr, table, value).Output()), &route))
			check.Equal(t, s.sql(fmt.Sprintf("SELECT COUNT(*) FROM %s.%s WHERE k = '%s'", route.Values[0].Targets[0].Name, table, word)), "1")
		}
	}
	check.Equal(t, s.sql("SELECT mood FROM even.two UNION SELECT mood FROM odd.two"), "👎")
}
