package mysql

import (
	"maps"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/mysql/binlog"
)

// An origin turns the positions of one server into the runner's offsets.
type origin struct {
	Server string `json:"server"`
	// Base is 0 until a failover. It may wrap around.
	Base uint64 `json:"base,omitempty"`
}

func (o origin) offset(p binlog.Position) connector.Offset {
	return connector.Offset(o.Base + p.Order())
}

// A checkpoint is the source's own part of that in the log. It is replaced, and never changed.
//
// On the same server the source goes on from its position, since only the mark there shows that the server was not
// restored and has used the same GTIDs again. On any other it goes on from its GTIDs.
type checkpoint struct {
	origin
	binlog.Position
	Mark binlog.Mark `json:"mark,omitzero"`
	Time uint32      `json:"time,omitempty"`
	// GTIDs count only with HasGTIDs, which means that every transaction since their start has had one.
	GTIDs    binlog.GTIDSet `json:"gtids"`
	HasGTIDs bool           `json:"has_gtids,omitempty"`
	// Before the offset Overlap, the server may have transactions that the log got from an earlier one.
	Overlap connector.Offset `json:"overlap,omitempty"`
	// Prepared has where each XA transaction begins that is not yet decided, by its id.
	Prepared map[string]binlog.Position `json:"prepared,omitempty"`
	secrets
}

func (c *checkpoint) next() connector.Offset { return c.offset(c.Position) }

// after returns the checkpoint after a group.
func (c checkpoint) after(g *binlog.Group) *checkpoint {
	if g.End.File != c.File || g.Mark != (binlog.Mark{}) {
		c.Mark = g.Mark
	}
	c.Position, c.Time = g.End, max(c.Time, g.Time)
	switch {
	case g.Previous != nil && !c.HasGTIDs: // gtid_mode may have been turned on
		set, err := binlog.ParseGTIDs(*g.Previous)
		c.GTIDs, c.HasGTIDs = set, err == nil
	case !g.IsTransaction || !c.HasGTIDs || c.has(g):
	case g.GTID.Number == 0:
		c.GTIDs, c.HasGTIDs = binlog.GTIDSet{}, false
	default:
		c.GTIDs = c.GTIDs.With(g.GTID)
	}
	return &c
}

// has reports whether the log got a transaction from an earlier server.
func (c *checkpoint) has(g *binlog.Group) bool {
	return c.offset(g.Begin) < c.Overlap && g.GTID.Number != 0 && c.GTIDs.Has(g.GTID)
}

// text is for status.
func (c *checkpoint) text() string {
	const room = 60
	if set := c.GTIDs.String(); c.HasGTIDs && set != "" && len(set) <= room {
		return set
	}
	return c.String()
}

// with returns a copy of a map with one more entry, or with nil without that key.
func with[V any](entries map[string]V, key string, value *V) map[string]V {
	next := map[string]V{}
	maps.Copy(next, entries)
	delete(next, key)
	if value != nil {
		next[key] = *value
	}
	return next
}
