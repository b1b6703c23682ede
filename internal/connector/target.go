package connector

import (
	"context"
	"log/slog"

	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/span"
)

// A Target is a store to deliver to, as a config describes it.
type Target interface {
	Endpoint
	// Open opens a store that lies inside the daemon, or prepares to reach one outside. It does not wait for a server.
	// When a reload changes a key, the new store is opened before the old one is closed.
	Open(logger *slog.Logger) (Store, error)
	// Check looks for what would keep the target from being fed, and changes nothing. It may run beside other checks.
	Check(ctx context.Context, e *TargetExam)
}

// A TargetExam is what doctor gives a target's check.
type TargetExam struct {
	exam.Report
	// Name is the target's, and Log the name under which it keeps its position.
	Name, Log string
	// DaemonRuns means that the config's daemon may be using the store now.
	DaemonRuns bool
	// CopiedTables are the sources' tables that the target takes.
	CopiedTables []string
	// CheckPosition compares the store's position with the log, and reports on it. It may call readAgain, since a daemon
	// that runs may have moved both meanwhile.
	CheckPosition func(pos span.Position, readAgain func() (span.Position, error))
}

// A Validator is a target whose keys depend on each other, or that has a required one.
type Validator interface {
	// Validate is called once the config has filled in the keys.
	Validate() error
}

// A Capable is a target whose store may be Able. A source asks it which replica identity is enough, and whether
// it needs a copy after a migration.
type Capable interface {
	Abilities(ctx context.Context) (span.Abilities, error)
}

// A ChangeLog is a target that keeps every change, so a copy takes nothing from it. It has `repair: auto` by default.
type ChangeLog interface {
	KeepsChanges()
}

// A NameKeeper is a target whose store may migrate, and yet be unable to rename a table.
type NameKeeper interface {
	// KeepsNames reports whether that is so. A source then copies a table that it would have renamed.
	KeepsNames() bool
}

// An OriginUser is a target that may ask sources for the span.Origin of each change, which has the old row too.
type OriginUser interface {
	WantsOrigins() bool
}

// An Adviser is a target that knows what an operator should do while it fails with an error.
type Adviser interface {
	Advise(err error) string
}

// A Client is a target that reaches its server with TLS files or a token. Doctor checks those for it, once for
// all targets that share them.
type Client interface {
	Credentials() (addr string, c secure.Credentials)
}

// A Deriver is a target that can work out for itself what a source does not send.
type Deriver interface {
	// Underived returns a problem for each table in which the store is not set up to do so. It has none if the
	// store cannot be asked, since the target then fails every check by itself.
	Underived(ctx context.Context, target string, unsent map[string]Unsent) map[string]error
}

// A Viewer is a target whose tables can be compared with a source's.
type Viewer interface {
	// View opens a snapshot of the schemas' tables.
	View(ctx context.Context, log string, schemas []span.Schema) (View, error)
}

// A Normalizer is a View that spells some values in another way than their source, such as 1.5 for 1.50.
type Normalizer interface {
	// Normalize returns a source's put with the key and value that Each would give its row. They last until the next call.
	Normalize(schema span.Schema, put span.Mutation) (span.Mutation, error)
}

// A View is a target's tables at one position.
type View interface {
	Position() span.Position
	// Each calls f for each row, with the key and value that a source's put of it would have. They last only for the call.
	Each(ctx context.Context, schema span.Schema, f func(key, value []byte) error) error
	// OtherTypes describes each of a table's columns whose type is not the one that the store would give it.
	OtherTypes(ctx context.Context, schema span.Schema) ([]string, error)
	// Others returns the tables that have been given mutations with no schema, which no source can be compared with.
	Others(ctx context.Context) ([]string, error)
	Close()
}
