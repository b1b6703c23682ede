package mysql

import (
	"errors"
	"fmt"
	"slices"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/shard"
)

// transientCodes are about the server, the session or a privilege. All others are about the data, including those
// that a user's trigger makes up.
var transientCodes = []uint16{
	3, 5, 28, 1004, 1015, 1016, 1021, 1024, 1026, 1030, 1037, 1038, 1041, 1114, 1135, 1197, 1206, 1598, 3675, // disk and memory
	1040, 1047, 1053, 1152, 1158, 1159, 1160, 1161, 1184, 1203, 1226, 1317, 1927, 3169, 4031, // the session is ended or refused
	1020, 1180, 1181, 1205, 1213, 1412, 1637, 1969, 3024, 3058, 3100, 3101, // conflicts and timeouts
	1044, 1045, 1142, 1143, 1227, 1820, // privileges
	1036, 1223, 1290, 1792, 1836, // a server that is read-only
	wire.ER_BAD_DB_ERROR, wire.ER_NO_SUCH_TABLE, // the next try makes it
}

func isAboutData(err error) bool {
	code := mysql.Code(err)
	return code != 0 && !slices.Contains(transientCodes, code)
}

func isMissing(err error) bool {
	return mysql.Code(err) == wire.ER_NO_SUCH_TABLE || mysql.Code(err) == wire.ER_BAD_DB_ERROR
}

func isRejection(err error) bool {
	_, rejected := errors.AsType[apply.Rejected](err)
	return rejected
}

// aboutTable names the table whose statement failed, and makes the error a rejection if the data is at fault.
func aboutTable(table string, err error) error {
	switch {
	case err == nil || isRejection(err):
		return err
	case isAboutData(err):
		return reject(table, "%w", err)
	}
	return fmt.Errorf("table %q: %w", table, err)
}

// reject returns a rejection whose remedy is to skip the entry.
func reject(table, format string, args ...any) error {
	return shard.Reject(fmt.Errorf("table %q: %w", table, fmt.Errorf(format, args...)))
}

// rejectUntil returns a rejection with a remedy of its own.
func rejectUntil(table, cause, remedy string) error {
	return shard.Reject(problem.Errorf("table %q: %s", table, cause).Fix("%s", remedy))
}
