package postgres

import (
	"context"
	_ "embed"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
)

var (
	//go:embed shapes.sql
	shapesSQL string
	//go:embed signature.sql
	signatureSQL string
)

// lookedUp is the FROM clause that finds the table c and its schema n for each lookup of the list $1.
const lookedUp = `FROM json_array_elements($1::json) WITH ORDINALITY wanted(item, place)
	LEFT JOIN pg_class c ON c.oid = coalesce(nullif((item ->> 'oid')::oid, 0), (
		SELECT named.oid FROM pg_class named JOIN pg_namespace s ON s.oid = named.relnamespace
		WHERE s.nspname = (item ->> 'schema')::name AND named.relname = (item ->> 'table')::name))
	LEFT JOIN pg_namespace n ON n.oid = c.relnamespace`

// A lookup finds a table by its oid if it has one, and else by its name.
type lookup struct {
	OID    uint32 `json:"oid"`
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

// A tableCache has the latest description of each table, which holds for as long as the table's signature stays. Asking
// for that is many times cheaper. Several connections may share one.
type tableCache struct {
	source *Source

	mu      sync.Mutex
	tables  map[uint32]*catalogTable
	builtIn types
}

func newTableCache(source *Source) *tableCache {
	return &tableCache{source: source, tables: map[uint32]*catalogTable{}, builtIn: types{}}
}

func (cache *tableCache) get(oid uint32, signature string) *catalogTable {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if t := cache.tables[oid]; t != nil && t.Signature == signature && t.unreadable() == nil { // a role's rights are in no signature
		return t
	}
	return nil
}

func (cache *tableCache) put(t *catalogTable) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	cache.tables[t.OID] = t
}

func (cache *tableCache) keepOnly(oids map[uint32]string) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	maps.DeleteFunc(cache.tables, func(oid uint32, _ *catalogTable) bool { return oids[oid] == "" })
}

// describeTables returns what the catalog has for each lookup, which is nil for a table that is not there.
func (c *catalog) describeTables(ctx context.Context, cache *tableCache, lookups []lookup) ([]*catalogTable, error) {
	const tablesPerQuery = 200 // so that the time limit and the answer's size do not depend on their number
	var found []*catalogTable
	for some := range slices.Chunk(lookups, tablesPerQuery) {
		described, err := c.describeSome(ctx, cache, some)
		if err != nil {
			return nil, err
		}
		found = append(found, described...)
	}
	return c.withTypes(ctx, cache, found)
}

func (c *catalog) describeOne(ctx context.Context, cache *tableCache, oid uint32) (*catalogTable, error) {
	found, err := c.describeTables(ctx, cache, []lookup{{OID: oid}})
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

func (c *catalog) describeSome(ctx context.Context, cache *tableCache, lookups []lookup) ([]*catalogTable, error) {
	var signatures []struct {
		OID       uint32
		Signature string
	}
	sql := "SELECT json_agg(json_build_object('OID', c.oid::bigint, 'Signature', " + signatureSQL + ") ORDER BY place) "
	if err := c.lookUp(ctx, &signatures, sql, lookups, cache.source.Slot); err != nil {
		return nil, err
	}
	found := make([]*catalogTable, len(lookups))
	var changed []lookup
	var places []int
	for i, s := range signatures {
		found[i] = cache.get(s.OID, s.Signature)
		if found[i] == nil && s.OID != 0 {
			changed, places = append(changed, lookups[i]), append(places, i)
		}
	}
	if changed == nil {
		return found, nil
	}
	var described []*catalogTable
	if err := c.lookUp(ctx, &described, strings.Replace(shapesSQL, "{signature}", signatureSQL, 1), changed, cache.source.Slot); err != nil {
		return nil, err
	}
	for i, t := range described {
		found[places[i]] = t
		if t != nil {
			cache.source.nameForLog(t)
			cache.put(t)
		}
	}
	return found, nil
}

func (c *catalog) lookUp(ctx context.Context, into any, sql string, lookups []lookup, publication string) error {
	list, err := json.Marshal(lookups)
	if err != nil {
		return err
	}
	return c.queryJSON(ctx, into, sql+lookedUp, string(list), publication)
}

// withTypes returns copies of the tables, with their columns' types as they are now.
func (c *catalog) withTypes(ctx context.Context, cache *tableCache, tables []*catalogTable) ([]*catalogTable, error) {
	oids := map[uint32]bool{}
	for _, t := range tables {
		for _, a := range t.allAttributes() {
			oids[a.Type] = true
		}
	}
	known, err := c.types(ctx, cache, slices.Collect(maps.Keys(oids)))
	if err != nil {
		return nil, err
	}
	for i, cached := range tables {
		if cached == nil {
			continue
		}
		t := *cached
		t.Columns, t.Unsent, t.Indexes, t.types = slices.Clone(t.Columns), slices.Clone(t.Unsent), slices.Clone(t.Indexes), known
		for _, a := range t.allAttributes() {
			a.Native, a.Labels = known.native(a.Type)
		}
		tables[i] = &t
	}
	return tables, nil
}
