package source

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/logplayer/logplayer/internal/logservice"
	"github.com/logplayer/logplayer/internal/pg"
)

// MostSenders is how many connections a source has at most: for its catalog, its stream, the snapshot
// of a copy, and that of a reseed or verify. Each takes one of max_wal_senders.
const MostSenders = 4

// An Examination is what a source would find on its server.
type Examination struct {
	// Refusal is why only an ordinary connection could be made, and no replication connection.
	Refusal error `json:"-"`
	Place   Place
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
	Slots    []ServerSlot
	// Publication tells whether the source's is there.
	Publication bool
	// Obstacles keep the source from its publication, or from a table. Each names its remedy, if it
	// has one, after its first sentence.
	Obstacles []error `json:"-"`
	// Unsent is by table.
	Unsent map[string]pg.Unsent `json:"-"`
}

// A ServerSlot is any replication slot on the server.
type ServerSlot struct {
	Name, Plugin, Database            string
	Physical, Temporary, Active, Lost bool
	// Keeps is how much WAL, in words.
	Keeps string
}

// A Place is one database of one running server, by whatever name it was reached. A system
// identifier would not do, since a server that was cloned has its original's.
type Place struct{ Server, Database string }

const placeSQL = `json_build_object('Server', extract(epoch FROM pg_postmaster_start_time()) || ' ' || current_setting('port'), 'Database', current_database())`

const examineSQL = `WITH senders AS (
		SELECT a.* FROM pg_stat_replication r JOIN pg_stat_activity a USING (pid) WHERE pid <> pg_backend_pid())
	SELECT json_build_object('Place', ` + placeSQL + `, 'Version', current_setting('server_version_num')::int / 10000,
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

// Examine changes nothing. Its patience is for each try at connecting. It compares the server with what a
// log remembers of the source, which is the zero Memory if that is not known.
func (c *Config) Examine(ctx context.Context, patience time.Duration, memory Memory) (*Examination, error) {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	e := new(Examination)
	conn, err := connect(limited, c.URL)
	if isHalt(err) || pg.Code(err) != "" { // the server is there, and may tell what else it lacks
		e.Refusal = pg.Plain(err)
		conn, err = connectOrdinarily(ctx, c.URL, patience)
	}
	if err != nil {
		return nil, pg.Plain(err)
	}
	defer conn.close()
	if err := conn.ask(ctx, e, examineSQL); err != nil {
		return nil, pg.Plain(err)
	}
	if conn.version = e.Version; e.Version < oldestVersion {
		return nil, fmt.Errorf("the server is PostgreSQL %d, and a source needs %d or later. Upgrade it", e.Version, oldestVersion)
	}
	return e, pg.Plain(c.findObstacles(ctx, conn, e, memory))
}

// Locate returns the place that a URL leads to.
func Locate(ctx context.Context, url pg.URL, patience time.Duration) (p Place, err error) {
	conn, err := connectOrdinarily(ctx, url, patience)
	if err != nil {
		return p, pg.Plain(err)
	}
	defer conn.close()
	err = conn.ask(ctx, &p, "SELECT "+placeSQL)
	return p, pg.Plain(err)
}

func connectOrdinarily(ctx context.Context, url pg.URL, patience time.Duration) (*catalog, error) {
	config, err := url.Config(sessionSettings)
	if err != nil {
		return nil, err
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, config)
	return &catalog{conn: conn}, err
}

// A standing is that of the source's publication, and of its user with it.
type standing struct{ Exists, Sound, Owned, AllTables, MayCreate bool }

func (c *Config) findObstacles(ctx context.Context, conn *catalog, e *Examination, memory Memory) error {
	var p standing
	err := conn.ask(ctx, &p, `SELECT json_build_object('Exists', p.oid IS NOT NULL, 'Owned', pg_has_role(pubowner, 'USAGE'), 'AllTables', puballtables,
			'Sound', pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot AND coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's',
			'MayCreate', has_database_privilege(current_database(), 'CREATE'))
		FROM (SELECT) one LEFT JOIN pg_publication p ON pubname = $1`, c.Slot)
	if err != nil {
		return err
	}
	e.Publication = p.Exists
	obstacle := func(format string, args ...any) { e.Obstacles = append(e.Obstacles, fmt.Errorf(format, args...)) }
	switch name := pg.Quote(c.Slot); {
	case !p.Exists && !p.MayCreate:
		obstacle("its user may not make the publication %s. Run: GRANT CREATE ON DATABASE %s TO %s; or have an administrator run: "+
			"CREATE PUBLICATION %s WITH (%s); COMMENT ON PUBLICATION %[4]s IS '%[6]s';",
			c.Slot, e.Database, e.User, name, conn.publicationOptions(), pg.SourceMark)
	case p.AllTables:
		obstacle("the publication %s is FOR ALL TABLES, and a source needs one that lists them. Give the source another `slot`, or run: DROP PUBLICATION %s;", c.Slot, name)
	case p.Exists && !p.Sound && !p.Owned:
		obstacle("the publication %s has other options than a source needs, and its user does not own it. Have its owner run: ALTER PUBLICATION %s SET (%s);",
			c.Slot, name, conn.publicationOptions())
	}
	if err := c.standingHalt(memory.state); err != nil {
		obstacle("it is halted: %w", err)
	}
	lookups, listed := c.lookups(memory.pages), c.listed()
	found, err := conn.look(ctx, c.Slot, lookups)
	e.Unsent = map[string]pg.Unsent{}
	for i, f := range found {
		t, name := c.Tables[i], c.Tables[i].Name.String()
		if lookups[i].OID != 0 && p.Exists { // without the publication, the source must start over anyway
			if diverged := memory.pages[name].follow(t.Name, f).Diverged; diverged != "" {
				obstacle("table %s has diverged: %s", name, c.divergence(name, diverged, f == nil || f.name() != t.Name))
				continue
			}
		}
		problems := []error{f.unfit(t.Placement), f.unpublishable(p, c.Slot, e.User)}
		if f != nil {
			problems = append(problems, f.unlistedChildren(listed))
			f.noteUnsent(name, e.Unsent)
		}
		for _, problem := range problems {
			if problem != nil {
				obstacle("table %s: %w", name, problem)
			}
		}
	}
	return err
}

// unpublishable tells why the user could not add a table to the publication.
func (f *facts) unpublishable(p standing, publication, user string) error {
	if f == nil || f.Membership != 0 || f.Kind != "r" && f.Kind != "p" || f.IsPartition {
		return nil
	}
	add := fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE ONLY %s;", pg.Quote(publication), f.name().SQL())
	own := fmt.Sprintf("GRANT %s TO %s;", f.Owner, user)
	if f.Owner == "" { // only a superuser can give a table away and keep the use of it
		own = fmt.Sprintf("ALTER TABLE %s OWNER TO %s;", f.name().SQL(), user)
	}
	switch {
	case p.Exists && !p.Owned:
		return errors.New("it is not in the publication, which the source's user does not own. Once it is fit, have an administrator run: " + add)
	case !f.Owned:
		return errors.New("the source's user does not own it, so it may not publish it. Run: " + own + " or, once the table is fit and the publication is there, have an administrator run: " + add)
	}
	return nil
}

// A Memory is what a log has stored of a source.
type Memory struct {
	state state
	pages map[string]page
}

// Recall reads a source's Memory.
func Recall(log *logservice.Writer, name string) (Memory, error) {
	b := book{log: log, name: name}
	err := b.load()
	return Memory{b.read(), b.allPages()}, err
}

// HasSlot tells whether the log has followed the source's slot, and so depends on it.
func (m Memory) HasSlot() bool { return m.state.Phase == following }
