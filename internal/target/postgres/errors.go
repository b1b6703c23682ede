package postgres

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/deliver/apply"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/shard"
)

const (
	codeUnsupported   = "0A000"
	codeDuplicate     = "23505"
	codeExclusion     = "23P01"
	codeDeadlock      = "40P01"
	codeNoPrivilege   = "42501"
	codeNoTable       = "42P01"
	codeOutOfMemory   = "53200"
	codeLimitExceeded = "54000"
	codeLockTimeout   = "55P03"

	// These are raised by logplayer.fail.
	codeMoved   = "LP001"
	codeAltered = "LP002"
	codeBadData = "LP003"
)

// transientClasses are the classes of SQLSTATE that are about the server or the session. All others
// are about the data, including those that a user's trigger makes up.
var transientClasses = []string{"08", "25", "26", "28", "3D", "40", "53", "55", "57", "58", "72", "F0", "XX"}

// tableError names the table whose statement failed, and makes the error a rejection if the data is at fault.
func tableError(table pg.Name, err error) error {
	if err == nil {
		return nil
	}
	named := fmt.Errorf("table %q: %w", table, pg.Plain(err))
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || e.SeverityUnlocalized != "ERROR" || e.Code == codeNoPrivilege || slices.Contains(transientClasses, e.Code[:min(len(e.Code), 2)]) {
		return named
	}
	return shard.Reject(named)
}

// aboutTable is tableError for an error that may be a rejection already, or one that the writer acts on.
func aboutTable(table pg.Name, err error) error {
	if _, needsLabels := errors.AsType[*missingLabels](err); needsLabels || isRejection(err) {
		return err
	}
	return tableError(table, err)
}

func reject(table pg.Name, format string, args ...any) error {
	return shard.Reject(fmt.Errorf("table %q: %w", table, fmt.Errorf(format, args...)))
}

func isRejection(err error) bool {
	_, rejected := errors.AsType[apply.Rejected](err)
	return rejected
}
