// Package pgschema gives a PostgreSQL database that has another's rows the rest of that one's schema.
//
// pg_dump describes both. What the target lacks is made with the source's own statements, in rounds until no more
// succeed. So nothing is remembered, and a run that has failed anywhere can simply be repeated.
package pgschema

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/logplayer/logplayer/internal/driver/pg"
)

// Options say what the target has been fed.
type Options struct {
	Source, Target pg.URL
	// Tables are those whose rows it has.
	Tables map[pg.Name]Table
	// It is the shard with the number Shard, of so many. Shards is 0 or 1 if it has all rows.
	Shard, Shards int
	// HoldDelivery is a statement that waits for those who feed the target, and keeps them out until its transaction ends.
	HoldDelivery string
	NoOwner      bool
	Say          func(text string)
}

// A Table is how one has been fed.
type Table struct {
	// ShardBy has the columns whose values place a row. A table that has none, and is not Everywhere, is in one shard.
	ShardBy    []string
	Everywhere bool
	// IsFiltered means that it may lack rows, or the values of the Hidden columns.
	IsFiltered bool
	Hidden     []string
}

// A Clone is one run.
type Clone struct {
	Options
	pgDump         string
	source, target side
	leftOut        map[object]bool // the objects that cannot be made
	made           map[object]bool // those that this run has made or changed
	copiedObjects  map[int64]bool  // the large ones
	late           []step
}

// Open connects to both databases, and finds a pg_dump for them.
func Open(ctx context.Context, o Options) (*Clone, error) {
	c := &Clone{Options: o, source: side{url: o.Source}, target: side{url: o.Target}, leftOut: map[object]bool{}, made: map[object]bool{}}
	err := cmp.Or(c.source.connect(ctx), c.target.connect(ctx))
	if err == nil {
		c.pgDump, err = findPgDump(ctx, max(c.source.version, c.target.version))
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close ends its sessions.
func (c *Clone) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, conn := range []*pgx.Conn{c.source.conn, c.target.conn} {
		if conn != nil {
			_ = conn.Close(ctx) // the socket is closed either way
		}
	}
}

// begin reads both schemas, and says what will not be as in the source.
func (c *Clone) begin(ctx context.Context) error {
	if err := cmp.Or(c.source.read(ctx, c.pgDump), c.target.read(ctx, c.pgDump)); err != nil {
		return err
	}
	for _, d := range c.source.objects {
		t := c.source.Tables[d.schema+"."+d.name]
		if _, isFed := c.Tables[t.Root]; d.kind == "TABLE" && t.Name == t.Root && !isFed {
			c.Say(fmt.Sprintf("%v gets no rows, since it is not sent here", d.object))
		}
		for _, name := range c.Tables[t.Name].Hidden {
			if d.kind == "TABLE" && t.column(name).Default != "" && c.target.Tables[d.schema+"."+d.name].column(name).Name != "" {
				c.Say(fmt.Sprintf("the default of column %q of %v is left out: it is hashed", name, d.object))
			}
		}
		if d.kind == "TABLE" && c.Shards > 1 {
			c.sayUniqueInShard(t)
		}
		if d.kind == "FK CONSTRAINT" && c.Shards > 1 && !c.holdsInShard(d.object) {
			c.leaveOut(d.object, "its rows may be in different shards")
		}
	}
	return nil
}

func (c *Clone) leaveOut(o object, why string) {
	c.leftOut[o] = true
	c.Say(fmt.Sprintf("%v is left out: %s", o, why))
}

// Plan says what Build and Finish would do.
func (c *Clone) Plan(ctx context.Context) (obstacles []error, err error) {
	if err := c.begin(ctx); err != nil {
		return nil, err
	}
	var kinds []string
	counts, seen := map[string]int{}, map[object]bool{}
	for _, s := range c.plan() {
		if s.givesRights || seen[s.object] {
			continue
		}
		kind := strings.ToLower(s.kind)
		if counts[kind] == 0 {
			kinds = append(kinds, kind)
		}
		counts[kind], seen[s.object] = counts[kind]+1, true
	}
	for _, kind := range kinds {
		c.Say(fmt.Sprintf("to make or complete: %s (%d)", kind, counts[kind]))
	}
	var objects int
	if err := c.source.conn.QueryRow(ctx, "SELECT count(*) FROM pg_largeobject_metadata").Scan(&objects); err != nil {
		return nil, pg.Plain(err)
	}
	if objects > 0 {
		c.Say(fmt.Sprintf("to copy: large objects (%d), which are compared again while writes pause", objects))
	}
	return c.missingRoles(ctx)
}
