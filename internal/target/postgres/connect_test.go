//go:build postgres

package postgres_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/span"
)

func (r *rig) writesThrough(url string) {
	r.t.Helper()
	r.store = r.open(url)
	s := r.table("t", "*id integer", "at timestamp with time zone")
	for _, size := range sizes {
		r.apply(many(size, func(i int) span.Mutation { return s.put(i, "2026-01-02 03:04:05+00") })...)
	}
	r.want("SELECT count(*), min(at) FROM t", "300|2026-01-02 03:04:05+00")
	check.Equal(r.t, check.Must(r.store.Position(r.t.Context(), mainLog)).Index(), r.at)
}

func TestTakesTheParametersThatLibpqKeepsToItself(t *testing.T) {
	r := newRig(t)
	r.writesThrough(strings.Replace(r.url, "127.0.0.1", "db.invalid", 1) +
		"&hostaddr=127.0.0.1&keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3&gssencmode=disable&tcp_user_timeout=9000")
}

func TestRoleThatIsGivenTheReplicaSettingNeedsNoRightToSetIt(t *testing.T) {
	r := newRig(t)
	name := r.sql("SELECT current_database()")
	r.sql(strings.ReplaceAll("CREATE ROLE # LOGIN; ALTER DATABASE # OWNER TO #; ALTER ROLE # SET session_replication_role = replica", "#", name))
	url := strings.Replace(r.url, "postgres@", name+"@", 1)
	check.Must(examine(t, url))
	r.writesThrough(url)
}

func TestWritesThroughPgBouncerInSessionMode(t *testing.T) {
	r := newRig(t)
	free := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	check.OK(t, free.Close())
	file := filepath.Join(shared.Dir, "pgbouncer.ini")
	check.OK(t, os.WriteFile(file, fmt.Appendf(nil, "[databases]\n* = host=127.0.0.1 port=%d user=postgres\n"+
		"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %d\nunix_socket_dir =\nauth_type = any\npool_mode = session\n",
		shared.Port, free.Addr().(*net.TCPAddr).Port), 0o644))
	bouncer := exec.Command("/usr/sbin/pgbouncer", file)
	bouncer.SysProcAttr = shared.Command("postgres").SysProcAttr // it refuses root too
	check.OK(t, bouncer.Start())
	t.Cleanup(func() { check.OK(t, bouncer.Process.Kill()); _ = bouncer.Wait() })
	url := strings.Replace(r.url, fmt.Sprint("127.0.0.1:", shared.Port), free.Addr().String(), 1)
	check.Eventually(t, time.Minute, "PgBouncer", func() bool {
		conn, err := net.Dial("tcp", free.Addr().String())
		return err == nil && conn.Close() == nil
	})
	r.writesThrough(url)
}

func TestRestOfAPasswordIsNotShownAsAParameter(t *testing.T) {
	r := newRig(t)
	_, err := examine(t, r.url+"&password=a&hunter2=b")
	check.Error(t, err, "follows the URL's password")
	check.Equal(t, strings.Contains(err.Error(), "hunter2"), false)
	_, err = examine(t, r.url+"&unheard_of=b&password=a")
	check.Error(t, err, "unheard_of")
}
