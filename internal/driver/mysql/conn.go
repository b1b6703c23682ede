package mysql

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// A Conn is for one goroutine. It is closed if the context of a call ends before that has returned.
type Conn struct {
	*client.Conn
	IsMariaDB bool

	socket      net.Conn
	readTimeout time.Duration
}

const connectTimeout = 10 * time.Second

// fixedSettings fix the text form of every value, and how a statement is read, whatever the server's defaults are.
const fixedSettings = `SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION',
	autocommit = 1, sql_select_limit = 18446744073709551615, sql_safe_updates = 0, sql_big_selects = 1, wait_timeout = 86400, net_write_timeout = 86400`

// Connect returns a session with the first host that takes one. It has no default database, so the URL's need not exist.
func (u URL) Connect(ctx context.Context) (conn *Conn, err error) {
	for addr := range strings.SplitSeq(u.Hosts, ",") {
		conn, err = u.connectTo(ctx, addr)
		if u.mode == "PREFERRED" && err != nil && strings.Contains(err.Error(), "does not support TLS") { // the library has no value for that
			plain := u
			plain.mode = "DISABLED"
			conn, err = plain.connectTo(ctx, addr)
		}
		if err == nil {
			return conn, nil
		}
		err = fmt.Errorf("cannot connect to %s: %w", addr, Plain(err))
	}
	if Code(err) == wire.ER_ACCESS_DENIED_ERROR {
		err = problem.Errorf("%w", err).Fix("Check the URL's user and password, and from which hosts that user may connect")
	}
	return nil, err
}

func (u URL) connectTo(ctx context.Context, addr string) (_ *Conn, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, connectTimeout, fmt.Errorf("it does not answer within %v", connectTimeout))
	defer cancel()
	config, err := u.tlsConfig(addr)
	if err != nil {
		return nil, err
	}
	network := "tcp"
	if u.socket != "" {
		network, addr = "unix", u.socket
	}
	c := new(Conn)
	c.socket, err = (&net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 4}}).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	err = c.During(ctx, func() (err error) {
		dial := func(context.Context, string, string) (net.Conn, error) { return watchedSocket{c.socket, c}, nil }
		c.Conn, err = client.ConnectWithDialer(ctx, network, addr, u.User, u.password, "", dial, func(conn *client.Conn) error {
			conn.SetTLSConfig(config)
			conn.SetAttributes(map[string]string{"program_name": "logplayer"})
			return errors.Join(conn.SetCollation("utf8mb4_general_ci"), conn.SetCapability(wire.CLIENT_MULTI_STATEMENTS),
				conn.SetCapability(wire.CLIENT_MULTI_RESULTS), conn.SetCapability(wire.CLIENT_LOCAL_FILES))
		})
		return err
	})
	if err == nil {
		c.IsMariaDB = strings.Contains(c.GetServerVersion(), "MariaDB")
		timeout := ", max_execution_time = 0"
		if c.IsMariaDB {
			timeout = ", max_statement_time = 0"
		}
		err = c.Exec(ctx, fixedSettings+timeout)
	}
	if err != nil {
		_ = c.socket.Close() // never used
		return nil, err
	}
	return c, nil
}

// LimitSilence has a read fail if the server sends nothing for so long.
func (c *Conn) LimitSilence(d time.Duration) { c.readTimeout = d }

type watchedSocket struct {
	net.Conn
	of *Conn
}

func (s watchedSocket) Read(b []byte) (int, error) {
	if s.of.readTimeout != 0 {
		_ = s.SetReadDeadline(time.Now().Add(s.of.readTimeout)) // if this fails, so does the read
	}
	return s.Conn.Read(b)
}

// During calls f, which uses the library's own methods, and ends it when ctx does.
func (c *Conn) During(ctx context.Context, f func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	err := f()
	if !stop() {
		return context.Cause(ctx)
	}
	return Plain(err)
}

// Close says goodbye, or the server would count and log an aborted connection. It may be called on nil.
func (c *Conn) Close() {
	if c != nil {
		_ = c.socket.SetDeadline(time.Now().Add(time.Second))
		_ = c.Quit()
		_ = c.socket.Close()
	}
}

// Exec runs statements, with semicolons between them, until one fails.
func (c *Conn) Exec(ctx context.Context, statements string) error {
	_, err := c.Query(ctx, statements)
	return err
}

// Query is Exec that returns the rows of all the statements as text, with "" for NULL.
func (c *Conn) Query(ctx context.Context, statements string) (rows [][]string, err error) {
	err = c.During(ctx, func() error {
		var failed error
		_, err := c.ExecuteMultiple(statements, func(result *wire.Result, err error) {
			failed = errors.Join(failed, err)
			for i := 0; err == nil && result.Resultset != nil && i < len(result.Values); i++ {
				row := make([]string, len(result.Values[i]))
				for j := range row {
					row[j] = string(AppendText(nil, &result.Values[i][j]))
				}
				rows = append(rows, row)
			}
		})
		return errors.Join(err, failed)
	})
	return rows, err
}

// Load runs a LOAD DATA LOCAL statement on some data, and counts the rows that it has added. No file is read, whichever one
// the server asks for.
func (c *Conn) Load(ctx context.Context, statement, data string) (rows, warnings int, err error) {
	err = c.During(ctx, func() error {
		result, err := c.ExecQueryRelayLocalInfile(statement, func([]byte) (io.Reader, error) { return strings.NewReader(data), nil })
		if err == nil {
			rows, warnings = int(result.AffectedRows), int(result.Warnings)
		}
		return err
	})
	return rows, warnings, err
}

// Row returns the first row of a query that has one.
func (c *Conn) Row(ctx context.Context, query string) ([]string, error) {
	rows, err := c.Query(ctx, query)
	if err == nil && len(rows) == 0 {
		err = fmt.Errorf("the server has no answer to %.60q", query)
	}
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}

// Each calls f with each row of one query, which lasts only for the call. If f fails, the connection is of no more use.
func (c *Conn) Each(ctx context.Context, query string, f func(row []wire.FieldValue) error) error {
	var own error
	err := c.During(ctx, func() error {
		return c.ExecuteSelectStreaming(query, new(wire.Result), func(row []wire.FieldValue) error { own = f(row); return own }, nil)
	})
	if own != nil {
		_ = c.socket.Close() // the rest of the rows are still on their way
		return own
	}
	return err
}

// AppendText appends a field's text, which is nothing for NULL.
func AppendText(b []byte, v *wire.FieldValue) []byte {
	switch v.Type {
	case wire.FieldValueTypeSigned:
		return strconv.AppendInt(b, v.AsInt64(), 10)
	case wire.FieldValueTypeUnsigned:
		return strconv.AppendUint(b, v.AsUint64(), 10)
	case wire.FieldValueTypeFloat:
		return strconv.AppendFloat(b, v.AsFloat64(), 'g', -1, 64)
	case wire.FieldValueTypeString:
		return append(b, v.AsString()...)
	}
	return b
}

// ServerID tells one server from another. MariaDB has no UUID, and its server_id is often left at 1.
func (c *Conn) ServerID(ctx context.Context) (string, error) {
	query := "SELECT @@server_uuid"
	if c.IsMariaDB {
		query = "SELECT CONCAT_WS(':', @@server_id, @@hostname, @@port)"
	}
	row, err := c.Row(ctx, query)
	if err != nil {
		return "", err
	}
	return row[0], nil
}

// An Error is the server's.
type Error struct {
	Code    uint16
	Message string
}

func (e Error) Error() string {
	return fmt.Sprintf("%s (error %d)", strings.TrimSuffix(e.Message, "."), e.Code)
}

// Code returns that of the server's error, or 0 for any other.
func Code(err error) uint16 {
	own, _ := errors.AsType[Error](err)
	return own.Code
}

// ErrConnection stands for the library's many ways to say that.
var ErrConnection = errors.New("the connection to the server was lost")

// Plain takes the library's details off an error.
func Plain(err error) error {
	if server, ok := errors.AsType[*wire.MyError](err); ok {
		return Error{server.Code, server.Message}
	}
	if errors.Is(err, wire.ErrBadConn) && !strings.Contains(err.Error(), "tls:") {
		return ErrConnection
	}
	return err
}

// Quote returns an identifier for a statement.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Literal returns text for a statement. It is in hex, so no setting changes how it is read.
func Literal(text string) string { return "_utf8mb4 x'" + hex.EncodeToString([]byte(text)) + "'" }
