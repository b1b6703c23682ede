package mysql

import (
	"bytes"
	"regexp"

	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/mysql/binlog"
)

// A tableCache has what the stream has worked out from the tables' states. Whoever changes one of those clears it. It needs the turn.
type tableCache struct {
	byName map[sqlrow.Name]*table
	// byParent has the tables to which each one may cascade. It is nil until it is needed.
	byParent map[sqlrow.Name][]dependent
	// generation rises when it is cleared.
	generation uint64
}

func (c *tableCache) clear() { *c = tableCache{generation: c.generation + 1} }

// A table is one whose rows the stream decodes: to send them, or because they take part in cascades.
type table struct {
	decoder
	own   sqlrow.Name
	shape shape
	// out is nil unless its changes go into the log, under the name.
	out  *outlet
	name string
	// isInGraph means that the history knows it in this shape.
	isInGraph bool
}

// A dependent is a table of the log, with one of its causes.
type dependent struct {
	table string
	cause
}

// stateOf returns the name in the log and the state of a table of the database, if the source follows that.
func (s *session) stateOf(own sqlrow.Name) (name string, state connector.TableState, isFollowed bool) {
	name = s.LogName(own).String()
	state, exists := s.feed.Table(name)
	return name, state, exists && own == s.own(detailOf(state).Table)
}

func (s *session) causes() map[sqlrow.Name][]dependent {
	if s.tables.byParent == nil {
		s.tables.byParent = map[sqlrow.Name][]dependent{}
		for name, state := range s.feed.TableStates() {
			for _, c := range detailOf(state).Causes {
				s.tables.byParent[c.parent()] = append(s.tables.byParent[c.parent()], dependent{name, c})
			}
		}
	}
	return s.tables.byParent
}

// tableOf returns nil for a table whose rows need no decoding.
func (s *session) tableOf(own sqlrow.Name) *table {
	t, isKnown := s.tables.byName[own]
	if isKnown {
		return t
	}
	t = s.resolve(own)
	if s.tables.byName == nil {
		s.tables.byName = map[sqlrow.Name]*table{}
	}
	if t != nil {
		s.tables.byName[own] = t
	}
	return t
}

func (s *session) resolve(own sqlrow.Name) *table {
	t := &table{own: own}
	var isUsed []bool
	if name, state, isFollowed := s.stateOf(own); isFollowed && isFlowing(state) {
		out, err := s.newOutlet(name, detailOf(state), state.Placement)
		if err != nil || out.Schema.ID() != state.Schema {
			s.invalidate(name, "its stored state no longer fits the config")
		} else {
			t.name, t.shape, t.out, isUsed = name, detailOf(state).Shape, out, out.isUsed
		}
	}
	if described := s.history.table(own); described != nil && (t.out == nil || described.shape.equals(t.shape)) {
		t.isInGraph = true
		if t.out == nil {
			t.shape = described.shape
		}
	} else if t.out == nil {
		return nil
	}
	t.decoder = newDecoder(s.texts, t.shape, isUsed)
	return t
}

// A relation is a table as the binlog has described it for the rows that follow.
type relation struct {
	*binlog.TableMap
	encoded []byte
	own     sqlrow.Name

	// These are as of a generation of the cache. The table is nil if its rows are not decoded, and places has where its
	// columns are among the map's.
	generation uint64
	isResolved bool
	table      *table
	places     []int
	dependents []dependent
}

// maxRelations bounds the maps that are kept, since a table gets a new id whenever the server opens it again.
const maxRelations = 10_000

func (st *stream) mapTable(e binlog.Event) error {
	relations := &st.rows.relations
	if known := (*relations)[e.TableID()]; known != nil && bytes.Equal(known.encoded, e.Body) {
		return nil
	}
	m, err := e.TableMap()
	if err != nil {
		return err
	}
	if *relations == nil || len(*relations) >= maxRelations && st.change>>32 == 1 { // no earlier map of the transaction is lost
		*relations = map[uint64]*relation{}
	}
	(*relations)[e.TableID()] = &relation{TableMap: m, encoded: bytes.Clone(e.Body), own: st.catalog.name(m.Database, m.Table)}
	return nil
}

// relationOf returns the one for an event's rows, or nil if it has no map. A table that does not fit its map is invalidated.
func (st *stream) relationOf(e binlog.Event) *relation {
	r := st.rows.relations[e.TableID()]
	if r == nil || r.isResolved && r.generation == st.tables.generation {
		return r
	}
	r.table = st.tableOf(r.own)
	var misfit string
	if r.table != nil {
		r.places, misfit = placesIn(r.TableMap, r.table)
	}
	if misfit != "" {
		st.invalidate(r.table.name, misfit)
		r.table = nil
	}
	r.dependents, r.generation, r.isResolved = st.causes()[r.own], st.tables.generation, true
	return r
}

// hiddenColumn is the name of one that the server keeps for an index.
var hiddenColumn = regexp.MustCompile(`^(DB_ROW_HASH_\d+$|!hidden!)`)

// placesIn returns where a map has a table's columns, or why it is not of that shape.
func placesIn(m *binlog.TableMap, t *table) (places []int, misfit string) {
	const changed = "the binlog describes it with other columns than it had"
	for place := range m.Columns {
		c, i := &m.Columns[place], len(places)
		switch {
		case c.Name == "":
			return nil, "some of its changes were logged while binlog_row_metadata was not FULL"
		case i < len(t.columns) && c.Name == t.shape.Columns[i].Name && c.Holds(t.columns[i].Type):
			places = append(places, place)
		case !hiddenColumn.MatchString(c.Name):
			return nil, changed
		}
	}
	if len(places) != len(t.columns) {
		return nil, changed
	}
	return places, ""
}
