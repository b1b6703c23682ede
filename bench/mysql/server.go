package mysql

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"time"

	"github.com/logplayer/logplayer/internal/base/retry"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/internal/testkit/mysqltest"
)

// A server has the database bench, unless it is to be a replica.
type server struct {
	*mysqltest.Server
	*driver.Conn
	// rows counts those of orders, and marks the markers.
	rows, marks int
}

// newServer returns one that syncs each commit. It must be removed. Only a source keeps a binlog.
func (r *run) newServer(ctx context.Context, isSource bool, more ...string) (*server, error) {
	flags := []string{"--innodb-buffer-pool-size=2G", "--innodb-redo-log-capacity=1G", "--innodb-doublewrite=ON", "--replica-parallel-workers=1"}
	if mysqltest.IsMariaDB() {
		flags = []string{"--innodb-buffer-pool-size=2G", "--innodb-log-file-size=256M"}
	}
	if !isSource {
		flags = append(flags, "--skip-log-bin", "--log-slave-updates=0")
	}
	started, err := mysqltest.New(ctx, append(flags, more...)...)
	if err != nil {
		return nil, err
	}
	s := &server{Server: started}
	s.Conn, err = started.Connect(ctx)
	if err != nil {
		started.Remove()
		return nil, err
	}
	r.Version = s.GetServerVersion()
	return s, nil
}

func (s *server) remove() {
	s.Close()
	s.Remove()
}

// newSource returns a server with all tables. Those of sysbench have rows, if they are wanted.
func (r *run) newSource(ctx context.Context, withSysbench bool) (*server, error) {
	s, err := r.newServer(ctx, true)
	if err != nil {
		return nil, err
	}
	err = s.Exec(ctx, `CREATE DATABASE bench; CREATE TABLE bench.marks (id int PRIMARY KEY);
		CREATE TABLE bench.orders (id bigint PRIMARY KEY, customer int, amount decimal(12, 2), placed timestamp(6) NULL, note varchar(40));
		CREATE DATABASE aside; CREATE TABLE aside.digits (d int); INSERT INTO aside.digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
		CREATE TABLE aside.thousand (n int PRIMARY KEY); INSERT INTO aside.thousand SELECT 1 + a.d + 10 * b.d + 100 * c.d FROM aside.digits a, aside.digits b, aside.digits c`)
	if err == nil && withSysbench {
		err = s.sysbench(ctx, r.Transactions, "prepare")
	}
	if err != nil {
		s.remove()
		return nil, err
	}
	return s, nil
}

// sysbenchRows is how many a transaction of oltp_write_only changes: it updates two, deletes one and inserts that again.
const sysbenchRows = 4

func (s *server) sysbench(ctx context.Context, transactions int, command string) error {
	host, port, _ := net.SplitHostPort(s.Addr)
	output, err := exec.CommandContext(ctx, "sysbench", "oltp_write_only", "--mysql-host="+host, "--mysql-port="+port, "--mysql-user=root", "--mysql-db=bench", "--rand-type=uniform",
		"--tables=2", fmt.Sprint("--table-size=", 5*transactions/2), "--threads=4", "--time=0", fmt.Sprint("--events=", transactions), command).CombinedOutput()
	if err != nil {
		return fmt.Errorf("sysbench: %w: %s", err, output)
	}
	return nil
}

// insertOrders writes a multiple of 1,000 rows, that many to a statement.
func (s *server) insertOrders(ctx context.Context, rows int) (err error) {
	for end := s.rows + rows; err == nil && s.rows < end; s.rows += 1000 {
		err = s.Exec(ctx, fmt.Sprintf(`INSERT INTO bench.orders SELECT i, i * 7919 %% 100000, i %% 100000 * 0.01, NOW(6), MD5(i)
			FROM (SELECT n + %d i FROM aside.thousand) numbers ORDER BY i`, s.rows))
	}
	return err
}

func (s *server) mark(ctx context.Context) error {
	s.marks++
	return s.Exec(ctx, fmt.Sprintf("INSERT INTO bench.marks VALUES (%d)", s.marks))
}

// awaitMark returns once the server shows a marker.
func (s *server) awaitMark(ctx context.Context, number int) error {
	return poll(ctx, func() (bool, error) {
		rows, err := s.Query(ctx, fmt.Sprint("SELECT id FROM bench.marks WHERE id = ", number))
		if driver.Code(err) != 0 { // the table has yet to be made
			return false, nil
		}
		return len(rows) > 0, err
	})
}

func poll(ctx context.Context, isDone func() (bool, error)) error {
	for {
		if done, err := isDone(); done || err != nil {
			return err
		}
		if err := retry.Sleep(ctx, 10*time.Millisecond, nil); err != nil {
			return err
		}
	}
}

// sums has each table's count of rows, and the sum of their hashes.
func (s *server) sums(ctx context.Context, withSysbench bool) (string, error) {
	query := "SELECT COUNT(*), SUM(CRC32(CONCAT_WS('|', id, customer, amount, placed, note))) FROM bench.orders"
	for i := 1; withSysbench && i <= 2; i++ {
		query += fmt.Sprint("; SELECT COUNT(*), SUM(CRC32(CONCAT_WS('|', id, k, c, pad))) FROM bench.sbtest", i)
	}
	rows, err := s.Query(ctx, query)
	return fmt.Sprint(rows), err
}

func (s *server) equals(ctx context.Context, source *server, withSysbench bool) error {
	want, err := source.sums(ctx, withSysbench)
	if err != nil {
		return err
	}
	got, err := s.sums(ctx, withSysbench)
	if err == nil && got != want {
		err = fmt.Errorf("the target has %s, and the source %s", got, want)
	}
	return err
}
