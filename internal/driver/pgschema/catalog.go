package pgschema

import (
	"context"
	_ "embed"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

//go:embed catalog.sql
var catalogSQL string

// A catalog has tables and domains by their schemas and names, with a dot between, as a dump names them.
type catalog struct {
	Tables      map[string]table
	Domains     map[string]domain
	IsSuperuser bool
}

type table struct {
	// Root is the table that it is a partition of, or itself.
	Name, Root  pg.Name
	Kind        string
	IsPopulated bool
	Options     string
	Columns     []column
	Checks      map[string]string
	Indexes     map[string]index
	ForeignKeys map[string]foreignKey
}

type column struct {
	Name, Type, Collation         string
	NotNull, IsInherited, IsLocal bool
	// Default is the expression of one that is generated.
	Generated, Default string
	// These are from PostgreSQL 18.
	NotNullName     string
	HasLocalNotNull bool
}

type index struct {
	Definition          string
	IsUnique, IsPrimary bool
	Columns             []string
}

type foreignKey struct {
	Referenced string
	Pairs      map[string]string // the referenced column for each of its own
}

type domain struct {
	Default string
	NotNull bool
	Checks  map[string]string
}

// A side is one of the two databases.
type side struct {
	url     pg.URL
	conn    *pgx.Conn
	version int
	objects []definition
	byName  map[object]definition
	catalog
}

func (s *side) connect(ctx context.Context) error {
	config, err := s.url.Config(pg.Settings{
		"search_path": "pg_catalog", "check_function_bodies": "off", "jit": "off", "lock_timeout": "30s",
		"idle_in_transaction_session_timeout": "0", "synchronous_commit": "on",
	})
	if err == nil {
		config.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
		s.conn, err = pgx.ConnectConfig(ctx, config)
	}
	if err == nil {
		s.version = pg.Version(s.conn.PgConn())
	}
	return pg.Plain(err)
}

func (s *side) read(ctx context.Context, pgDump string) (err error) {
	s.objects, err = dump(ctx, pgDump, s.url)
	if err != nil {
		return err
	}
	s.catalog, s.byName = catalog{}, map[object]definition{}
	for _, d := range s.objects {
		s.byName[d.object] = d
	}
	return pg.Plain(s.conn.QueryRow(ctx, strings.Replace(catalogSQL, "{index definition}", pg.IndexDefinitionSQL, 1)).Scan(&s.catalog))
}

func (s *side) has(o object) bool { return s.byName[o].object == o }

// run takes the statements as they are, with no parameters.
func (s *side) run(ctx context.Context, sql string) error {
	return pg.Plain(s.conn.PgConn().Exec(ctx, sql).Close())
}
