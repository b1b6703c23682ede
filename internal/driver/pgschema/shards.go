package pgschema

import (
	"fmt"
	"maps"
	"slices"
)

// holdsInShard reports whether each row that a foreign key refers to is in the shard of the row that refers to it.
func (c *Clone) holdsInShard(o object) bool {
	t, name, _ := c.source.tableOf(o)
	key := t.ForeignKeys[name]
	own, isFed := c.Tables[t.Root]
	referenced := c.Tables[c.source.Tables[key.Referenced].Root]
	if !isFed || referenced.Everywhere {
		return true
	}
	var paired []string
	for _, column := range own.ShardBy {
		paired = append(paired, key.Pairs[column])
	}
	return paired != nil && slices.Equal(paired, referenced.ShardBy)
}

// sayUniqueInShard names the constraints that a shard can enforce only among its own rows.
func (c *Clone) sayUniqueInShard(t table) {
	for _, name := range slices.Sorted(maps.Keys(t.Indexes)) {
		x := t.Indexes[name]
		if x.IsUnique && t.Name == t.Root && slices.ContainsFunc(c.Tables[t.Root].ShardBy, func(column string) bool { return !slices.Contains(x.Columns, column) }) {
			c.Say(fmt.Sprintf("%s of %v holds only within each shard", name, t.Name))
		}
	}
}
