// Package target reaches the stores that the player delivers to.
package target

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/apply"
	"github.com/logplayer/logplayer/internal/bucket"
	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/secure"
	"github.com/logplayer/logplayer/internal/target/bolt"
	"github.com/logplayer/logplayer/internal/target/delta"
	"github.com/logplayer/logplayer/internal/target/postgres"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A Store is a target's store, near or far. Stores compare with ==.
type Store interface {
	// Connect returns a connection that shares nothing with earlier ones.
	Connect() (Conn, error)
	Close() error
}

// A Conn is one connection to a store.
type Conn interface {
	Position(ctx context.Context, log string) (span.Position, error)
	// Deliver opens a stream that lasts until ctx ends, and must be closed.
	Deliver(ctx context.Context, log string) (Stream, error)
	Snapshot(ctx context.Context, send func(*pb.SnapshotResponse) error) error
	// BackUp sends a backup file in pieces, which send must not keep.
	BackUp(ctx context.Context, send func([]byte) error) error
	// Move and Empty return apply.ErrMoved if the store was elsewhere. After any other error, the
	// outcome is unknown.
	Move(ctx context.Context, log string, move span.Span) error
	Empty(ctx context.Context, log string, move span.Span) error
	// CanEmpty tells whether the store offers Empty. Its error may say why this log must not empty it.
	CanEmpty(ctx context.Context, log string) (bool, error)
	Close() error
}

// A Stream carries spans one way and answers the other. Send and Receive may run side by side.
type Stream interface {
	Send(ctx context.Context, number uint64, s span.Span) error
	Receive(ctx context.Context) (apply.Answer, error)
	Close()
}

const deltaS3 = "delta+s3"

// A URL says where a store is.
type URL struct {
	scheme, place string
	database      pg.URL
	s3            bucket.S3URL
}

// ParseURL reads grpc://HOST:PORT, bolt://DIR, delta://DIR, delta+s3://… or postgres://…. A relative DIR
// starts at the given folder.
func ParseURL(text, folder string) (URL, error) {
	switch scheme, place, _ := strings.Cut(text, "://"); {
	case scheme == "grpc":
		place = strings.TrimSuffix(place, "/")
		return URL{scheme: scheme, place: place}, rpc.CheckAddr(place)
	case (scheme == "bolt" || scheme == "delta") && place != "":
		if !filepath.IsAbs(place) {
			place = filepath.Join(folder, place)
		}
		return URL{scheme: scheme, place: filepath.Clean(place)}, nil
	case scheme == deltaS3:
		s3, err := bucket.ParseS3("s3://" + place)
		return URL{scheme: scheme, s3: s3}, err
	case pg.IsURL(text):
		database, err := pg.ParseURL(text)
		return URL{scheme: "postgres", database: database}, err
	}
	return URL{}, fmt.Errorf("%q is not a target URL: expected grpc://HOST:PORT, bolt://DIR, postgres://USER@HOST/DATABASE, delta://DIR or delta+s3://BUCKET/PREFIX", rpc.Redact(text))
}

// String never has a password.
func (u URL) String() string {
	if database, ok := u.Postgres(); ok {
		return database.String()
	}
	if u.scheme == deltaS3 {
		return "delta+" + u.s3.String()
	}
	return u.scheme + "://" + u.place
}

// Postgres returns the URL of a store that is a PostgreSQL database.
func (u URL) Postgres() (pg.URL, bool) { return u.database, u.scheme == "postgres" }

// SameStore tells whether two URLs plainly lead to one store.
func (u URL) SameStore(other URL) bool {
	return u.scheme == other.scheme && u.place == other.place && u.database.SameDatabase(other.database) && u.s3.SamePlace(other.s3)
}

// Addr returns the address of a shard, and "" for any other store.
func (u URL) Addr() string {
	if u.scheme == "grpc" {
		return u.place
	}
	return ""
}

// IsDelta reports whether the store is a Delta table.
func (u URL) IsDelta() bool { return u.scheme == "delta" || u.scheme == deltaS3 }

// Dir returns the folder of a store that is in one, and "" for any other.
func (u URL) Dir() string {
	if u.scheme == "bolt" || u.scheme == "delta" {
		return u.place
	}
	return ""
}

// Settings are what a config says of a store, beside where it is.
type Settings struct {
	Credentials secure.Credentials
	// CommitInterval is for a Delta table.
	CommitInterval time.Duration
}

// Open opens a store inside this process, or prepares to reach one outside.
func (u URL) Open(settings Settings, logger *slog.Logger) (_ Store, err error) {
	if u.IsDelta() {
		var files bucket.Bucket = bucket.Folder(u.place)
		if u.scheme == deltaS3 {
			if files, err = u.s3.Open(); err != nil {
				return nil, err
			}
		}
		store := delta.Open(files, logger.With("table", u.String()))
		return Paced(store, store.Close, settings.CommitInterval), nil
	}
	if u.scheme == "grpc" {
		options, err := settings.Credentials.DialOptions(logger)
		return Remote(u.place, options...), err
	}
	if database, ok := u.Postgres(); ok {
		store := postgres.Open(database)
		return Local(store, store.Close), nil
	}
	store, err := bolt.Open(u.place)
	if err != nil {
		return nil, err
	}
	return Local(store, store.Close), nil
}
