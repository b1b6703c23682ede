// Package mysql is the source for MySQL and MariaDB. It reads the binlog, and installs nothing in the database.
//
// The binlog has each migration's statement in its place. One that the source can apply to the table's stored shape
// becomes an alter, and after any other the runner copies the table again. Each description of a table in the binlog, and
// the catalog, check that shape. The binlog lacks what foreign keys cascade to, which the source works out itself.
package mysql

import (
	"context"
	"encoding/json"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/choose"
	"github.com/logplayer/logplayer/internal/connector/keys"
	driver "github.com/logplayer/logplayer/internal/driver/mysql"
)

// Connector reads mysql://USER@HOST/DATABASE as a source.
func Connector(name, url string, folder keys.Folder) (connector.Source, keys.Map, error) {
	const maxNameBytes = 64 * 3
	parsed, err := driver.ParseURL(url, folder.Resolve)
	s := &Source{URL: parsed, name: name}
	s.chosen = choose.New(choose.Naming{Schema: parsed.Database, HasOneSchema: true, MaxBytes: maxNameBytes, FoldsColumns: true, ReservedPrefix: "logplayer_"})
	return s, s.Keys(folder), err
}

// A Source is one database to follow.
type Source struct {
	driver.URL
	*chosen
	name string
	// origin is set only on a copy that At has returned.
	origin origin
}

// chosen keeps the embedded field from having the name of the method Tables.
type chosen = choose.Tables

func (s *Source) Validate([]connector.Source) error     { return s.Complete(s.name, false) }
func (s *Source) Tables() []connector.SourceTable       { return s.Named() }
func (s *Source) NewTableDetail() connector.TableDetail { return new(tableDetail) }
func (s *Source) DatabaseName() string                  { return s.Database }

// At implements connector.Rebased, since offsets are of one server's files, and go on rising after a failover.
func (s *Source) At(stored []byte) (connector.Source, error) {
	bound := *s
	return &bound, json.Unmarshal(stored, &bound.origin)
}

func (s *Source) Fence(ctx context.Context) (connector.Offset, error) {
	c, err := s.connect(ctx, s.origin.Server)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	end, err := c.end(ctx)
	return s.origin.offset(end), err
}

// own returns the name of one of the database's tables.
func (s *Source) own(table string) sqlrow.Name { return sqlrow.Name{Schema: s.Database, Table: table} }
