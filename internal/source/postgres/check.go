package postgres

import (
	"context"
	"fmt"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// An examined source is one whose server has answered.
type examined struct {
	*Source
	*serverFacts
}

func (s *Source) Check(ctx context.Context, e *connector.SourceExam) {
	conn, server, err := s.examineServer(ctx)
	if err != nil {
		e.Failed(pg.Explain(s.URL, err), "")
		return
	}
	obstacles, survey, err := s.findObstacles(ctx, conn, server, e.Tables, e.NeedsWholeRows)
	conn.close()
	if err != nil {
		e.Failed(pg.Explain(s.URL, pg.Plain(err)), "")
		return
	}
	own, all := examined{s, server}, ofThisKind(e.All)
	sharing := own.sameServer(ctx, all)
	checkServer(e.Report, own)
	checkSlot(e.Report, own, e)
	checkSlotRoom(e.Report, own, sharing)
	checkSenders(e.Report, own, sharing)
	for _, obstacle := range obstacles {
		e.Failed(obstacle, "Correct that table in the source's `tables`")
	}
	if len(obstacles) == 0 {
		e.OK("its user can publish and copy its %s", words.Count(len(survey), "table"))
	}
	e.Surveyed(survey)
	if sharing[0].Source == s { // the rest is about the server
		checkKeepSize(e.Report, own)
		checkStandbys(e.Report, own)
		checkSynchronousNames(e.Report, own)
		checkLeftovers(e.Report, own, all)
	}
}

// sameServer returns the sources that share the server of one, which is among them. It asks one at a time, or each
// would count the others' connections.
func (own examined) sameServer(ctx context.Context, all []*Source) (sharing []examined) {
	for _, other := range all {
		if other == own.Source {
			sharing = append(sharing, own)
			continue
		}
		conn, server, err := other.examineServer(ctx)
		if err != nil {
			continue // its own check says so
		}
		conn.close()
		if server.Place.Server == own.Place.Server {
			sharing = append(sharing, examined{other, server})
		}
	}
	return sharing
}

func checkServer(s exam.Report, src examined) {
	switch pg.Code(src.Refusal) {
	case "":
		s.OK("PostgreSQL %d at %v takes a replication connection", src.Version, src.URL)
	case pg.CodeNoPrivilege:
		s.Fault("its user may not open a replication connection", fmt.Sprintf("As a superuser, run: ALTER ROLE %s REPLICATION;", src.User))
	case pg.CodeTooManyConnections:
		if src.Senders < src.MaxSenders { // then it is another limit
			s.Failed(pg.Explain(src.URL, src.Refusal), "")
		} else {
			s.Fault("no replication connection can be made: "+src.Refusal.Error(), raise("max_wal_senders", src.Senders+mostSenders))
		}
	default:
		s.Failed(pg.Explain(src.URL, src.Refusal), "")
	}
	if src.Standby {
		s.Fault("the server is a standby", "Point `url` at the primary, or promote this one: SELECT pg_promote();")
	}
	if level := src.Settings["wal_level"]; level != "logical" {
		s.Fault("wal_level is "+level, "Run: ALTER SYSTEM SET wal_level = logical; and restart PostgreSQL")
	}
}

func raise(setting string, to int) string {
	return fmt.Sprintf("Run: ALTER SYSTEM SET %s = %d; and restart PostgreSQL", setting, to)
}
