package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/coverage"
	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/internal/source"
	"github.com/logplayer/logplayer/internal/words"
)

// An examined source has an Examination unless it has an error.
type examined struct {
	source.Config
	*source.Examination
	err error
}

// examineSources takes one at a time, or each would count the others' connections.
func (e *exam) examineSources(ctx context.Context, log *knownLog) {
	for _, c := range e.Sources {
		found, err := c.Examine(ctx, timeout, log.memories[c.Name])
		e.examined = append(e.examined, examined{c, found, err})
	}
}

// sameServer returns the sources that share the server of one, which is among them.
func (e *exam) sameServer(src examined) []examined {
	return slices.DeleteFunc(slices.Clone(e.examined), func(other examined) bool {
		return other.err != nil || other.Place.Server != src.Place.Server
	})
}

func (e *exam) checkSource(ctx context.Context, s subject, src examined, log *knownLog) {
	defer checkTaken(s, src.TableNames(), e.Targets)
	if src.err != nil {
		postgresFailed(s, src.URL, src.err)
		return
	}
	checkServer(s, src)
	sharing := e.sameServer(src)
	checkSlot(s, src, log)
	checkSlotRoom(s, src, sharing)
	checkSenders(s, src, sharing)
	for _, obstacle := range src.Obstacles {
		s.failed(obstacle, "Correct that table in the source's `tables`")
	}
	lacked := e.Lacks(ctx, src.Unsent)
	for _, table := range slices.Sorted(maps.Keys(lacked)) {
		s.failed(fmt.Errorf("table %s: %w", table, lacked[table]), "")
	}
	if len(src.Obstacles) == 0 {
		s.ok("its user can publish and copy its %s", words.Count(len(src.Tables), "table"))
	}
	if sharing[0].Name == src.Name { // the rest is about the server
		checkKeepSize(s, src)
		checkStandbys(s, src)
		checkSynchronousNames(s, src)
		checkLeftovers(s, src, e.Sources)
	}
}

// The SQLSTATEs of a connection that is turned away.
const (
	codeNotAuthorized      = "28000"
	codeWrongPassword      = "28P01"
	codeNoDatabase         = "3D000"
	codeNoPrivilege        = "42501"
	codeTooManyConnections = "53300"
)

func checkServer(s subject, src examined) {
	switch pg.Code(src.Refusal) {
	case "":
		s.ok("PostgreSQL %d at %v takes a replication connection", src.Version, src.URL)
	case codeNoPrivilege:
		s.fault("its user may not open a replication connection", fmt.Sprintf("As a superuser, run: ALTER ROLE %s REPLICATION;", src.User))
	case codeTooManyConnections:
		if src.Senders < src.MaxSenders { // then it is another limit
			postgresFailed(s, src.URL, src.Refusal)
		} else {
			s.fault("no replication connection can be made: "+src.Refusal.Error(), raise("max_wal_senders", src.Senders+source.MostSenders))
		}
	default:
		postgresFailed(s, src.URL, src.Refusal)
	}
	if src.Standby {
		s.fault("the server is a standby", "Point `url` at the primary, or promote this one: SELECT pg_promote();")
	}
	if level := src.Settings["wal_level"]; level != "logical" {
		s.fault("wal_level is "+level, "Run: ALTER SYSTEM SET wal_level = logical; and restart PostgreSQL")
	}
}

func raise(setting string, to int) string {
	return fmt.Sprintf("Run: ALTER SYSTEM SET %s = %d; and restart PostgreSQL", setting, to)
}

// postgresFailed files an error of a source's or a target's database.
func postgresFailed(s subject, url pg.URL, err error) {
	if errors.Is(err, context.DeadlineExceeded) {
		s.fault(fmt.Sprintf("%v does not answer in time", url), "Check the address, the network between, and whether the server hangs")
		return
	}
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); !connecting {
		s.failed(err, "See the server's log, and what its user may do")
		return
	}
	remedy := "Start the server, or correct `url`"
	switch code := pg.Code(err); {
	case code == codeWrongPassword:
		remedy = "Correct the user and password in `url`, or in the password file"
	case code == codeNotAuthorized && strings.Contains(err.Error(), "pg_hba.conf"):
		remedy = "Give pg_hba.conf a line `host DATABASE USER ADDRESS scram-sha-256`, with the database's name and not the word replication, and run: SELECT pg_reload_conf();"
	case code == codeNotAuthorized:
		remedy = "Correct the user in `url`, or make it: CREATE ROLE … LOGIN"
	case code == codeNoDatabase:
		remedy = "Correct the database in `url`, or make it: CREATE DATABASE …"
	case code == codeNoPrivilege:
		remedy = "Let its user in: GRANT CONNECT ON DATABASE … TO …"
	case code == codeTooManyConnections:
		remedy = "End other connections, or raise the limit that it names"
	}
	s.fault(fmt.Sprintf("%v: %v", url, err), remedy)
}

func checkTaken(s subject, tables []string, targets []config.Target) {
	if untaken := coverage.Untaken(config.Selectors(targets), tables); len(untaken) > 0 {
		s.warn("no target takes "+words.List(untaken), "Add each to a target's `tables`, with its schema, unless another daemon delivers it")
	}
}
