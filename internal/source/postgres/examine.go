package postgres

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// mostSenders is how many of max_wal_senders a source takes at most: for its catalog, its stream, a wait, and the
// snapshot of a reseed or verify.
const mostSenders = 4

// serverFacts are what a source would find on its server.
type serverFacts struct {
	// Refusal is why only an ordinary connection could be made, and no replication connection.
	Refusal error `json:"-"`
	Place   pg.Place
	Version int
	// User and Database are quoted for a statement.
	User, Database string
	Standby        bool
	// Settings has those that bear on a source, as SHOW prints them.
	Settings             map[string]string
	MaxSlots, MaxSenders int
	// Senders leaves out the examination's own. OwnSenders are those that look like this source's.
	Senders, OwnSenders int
	// Standbys counts the physical replication connections.
	Standbys int
	Slots    []serverSlot
	// Publication reports whether the source's is there.
	Publication bool
}

// A serverSlot is any replication slot on the server.
type serverSlot struct {
	Name, Plugin, Database            string
	Physical, Temporary, Active, Lost bool
	// Keeps is how much WAL, in words.
	Keeps string
}

const examineSQL = `WITH senders AS (
		SELECT a.* FROM pg_stat_replication r JOIN pg_stat_activity a USING (pid) WHERE pid <> pg_backend_pid())
	SELECT json_build_object('Place', ` + pg.PlaceSQL + `, 'Version', current_setting('server_version_num')::int / 10000,
		'User', quote_ident(current_user), 'Database', quote_ident(current_database()), 'Standby', pg_is_in_recovery(),
		'Settings', (SELECT json_object_agg(name, current_setting(name)) FROM pg_settings
			WHERE name IN ('wal_level', 'max_slot_wal_keep_size', 'synchronized_standby_slots', 'synchronous_standby_names', 'application_name')),
		'MaxSlots', current_setting('max_replication_slots')::int, 'MaxSenders', current_setting('max_wal_senders')::int,
		'Senders', (SELECT count(*) FROM senders), 'Standbys', (SELECT count(*) FROM senders WHERE datname IS NULL),
		'OwnSenders', (SELECT count(*) FROM senders
			WHERE (usename, datname, application_name) = (session_user, current_database(), current_setting('application_name'))),
		'Slots', (SELECT json_agg(json_build_object('Name', slot_name, 'Plugin', plugin, 'Database', database,
			'Physical', slot_type = 'physical', 'Temporary', temporary, 'Active', active,
			'Lost', wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL,
			'Keeps', pg_size_pretty(coalesce(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END - restart_lsn, 0))
		) ORDER BY slot_name) FROM pg_replication_slots s))`

// examineServer changes nothing. It returns the connection that it has used, which must be closed.
func (s *Source) examineServer(ctx context.Context) (*catalog, *serverFacts, error) {
	limited, cancel := context.WithTimeout(ctx, exam.Timeout)
	defer cancel()
	server := new(serverFacts)
	conn, err := connect(limited, s.URL)
	if problem.IsHalt(err) || pg.Code(err) != "" { // the server is there, and may tell what else it lacks
		server.Refusal = pg.Plain(err)
		conn, err = connectOrdinarily(ctx, s.URL, exam.Timeout)
	}
	if err != nil {
		return nil, nil, pg.Plain(err)
	}
	err = conn.queryJSON(ctx, server, examineSQL)
	conn.version = server.Version
	if err == nil && server.Version < oldestVersion {
		err = problem.Errorf("the server is PostgreSQL %d, and a source needs %d or later", server.Version, oldestVersion).
			Fix("Upgrade it")
	}
	if err != nil {
		conn.close()
		return nil, nil, pg.Plain(err)
	}
	return conn, server, nil
}

func connectOrdinarily(ctx context.Context, url pg.URL, timeout time.Duration) (*catalog, error) {
	config, err := url.Config(sessionSettings)
	if err != nil {
		return nil, err
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, config)
	return &catalog{conn: conn}, err
}

// publicationFacts are those of the source's publication, and of its user with it.
type publicationFacts struct{ Exists, HasOptions, Owned, AllTables, MayCreate bool }

// findObstacles returns what keeps the source from its publication or from a table, and what a survey would find.
func (s *Source) findObstacles(ctx context.Context, conn *catalog, e *serverFacts, states map[string]connector.TableState,
	needsWholeRows func(string, connector.Placement) string,
) (obstacles []error, survey connector.Survey, err error) {
	var p publicationFacts
	err = conn.queryJSON(ctx, &p, `SELECT json_build_object('Exists', p.oid IS NOT NULL, 'Owned', pg_has_role(pubowner, 'USAGE'), 'AllTables', puballtables,
			'HasOptions', pubinsert AND pubupdate AND pubdelete AND pubtruncate AND coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's',
			'MayCreate', has_database_privilege(current_database(), 'CREATE'))
		FROM (SELECT) one LEFT JOIN pg_publication p ON pubname = $1`, s.Slot)
	if err != nil {
		return nil, nil, err
	}
	e.Publication = p.Exists
	switch name := pg.Quote(s.Slot); {
	case !p.Exists && !p.MayCreate:
		obstacles = append(obstacles, fixable{problem.Errorf("its user may not make the publication %s", s.Slot).
			Fix("Run: GRANT CREATE ON DATABASE %s TO %s; or have an administrator run: CREATE PUBLICATION %s WITH (%s); COMMENT ON PUBLICATION %[3]s IS '%[5]s';", e.Database, e.User, name, conn.publicationOptions(), pg.SourceMark),
			[]string{"GRANT CREATE ON DATABASE " + e.Database + " TO " + e.User}})
	case p.AllTables:
		obstacles = append(obstacles, problem.Errorf("the publication %s is FOR ALL TABLES, and a source needs one that lists them", s.Slot).
			Fix("Give the source another `slot`, or run: DROP PUBLICATION %s;", name))
	case p.Exists && !p.HasOptions && !p.Owned:
		obstacles = append(obstacles, problem.Errorf("the publication %s has other options than a source needs, and its user does not own it", s.Slot).
			Fix("Have its owner run: ALTER PUBLICATION %s SET (%s);", name, conn.publicationOptions()))
	}
	if !p.Exists { // the source must then start over anyway
		states = nil
	}
	found, err := s.find(ctx, conn, newTableCache(s))
	if err != nil {
		return nil, nil, err
	}
	survey = s.assess(found, states, needsWholeRows)
	for _, name := range slices.Sorted(maps.Keys(found)) {
		now, result := found[name], survey[name]
		for _, err := range []error{result.Problem, now.unpublishable(p, s.Slot, e.User)} {
			if err != nil {
				obstacles = append(obstacles, fmt.Errorf("table %s: %w", name, err))
			}
		}
		if stored, exists := states[name]; exists && now.catalogTable != nil {
			result.ChangedRows = s.stateOf(name, stored, now.catalogTable).changedRows(now.catalogTable)
			survey[name] = result
		}
	}
	return obstacles, survey, nil
}

// changedRows returns what a store that does not migrate would miss of all that has happened to a table, or "".
func (t tableState) changedRows(now *catalogTable) string {
	if now.OID != t.Shape.OID {
		return "another table has taken its name"
	}
	if why := t.unproved(now); why != "" {
		return why
	}
	s, _ := t.stepTo(t.name, now.shape(), now) // a schema that the log cannot take shows once the daemon runs
	return cmp.Or(s.ChangesRows, t.Shape.compareLeaves(now).cause())
}

// unpublishable returns why the user could not add a table to the publication.
func (f *catalogTable) unpublishable(p publicationFacts, publication, user string) error {
	if f == nil || f.isPublished() || f.Kind != "r" && f.Kind != "p" || f.IsPartition {
		return nil
	}
	add := fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE ONLY %s;", pg.Quote(publication), strings.Join(f.unpublished(), ", ONLY "))
	own := fmt.Sprintf("GRANT %s TO %s", f.Owner, user)
	if f.Owner == "" { // only a superuser can give a table away and keep the use of it
		own = fmt.Sprintf("ALTER TABLE %s OWNER TO %s", f.ownName().SQL(), user)
	}
	switch {
	case p.Exists && !p.Owned:
		return problem.Errorf("it is not in the publication, which the source's user does not own").Fix("Once it is fit, have an administrator run: %s", add)
	case !f.Owned:
		return fixable{problem.Errorf("the source's user does not own it, so it may not publish it").
			Fix("Run: %s; or, once the table is fit and the publication is there, have an administrator run: %s", own, add), []string{own}}
	}
	return nil
}
