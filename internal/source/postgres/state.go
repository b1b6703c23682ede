package postgres

import (
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/choose"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

// A checkpointDetail ties the checkpoint's LSN to one history of one server.
type checkpointDetail struct {
	System   string `json:"system"`
	Timeline int32  `json:"timeline"`
	// Last is the latest transaction in which the server sent a change, of whatever table.
	Last transactionMark `json:"last"`
}

// A tableDetail is what it takes to follow a table, and to notice its migrations.
type tableDetail struct {
	Shape shape `json:"shape"`
	// MoneyScale is how many decimals its amounts of money have. Without it they are the C locale's text.
	MoneyScale *int `json:"money_scale,omitempty"`
	// Retired are the columns dropped since the copy. Stores that do not migrate still have their values.
	Retired []string `json:"retired,omitempty"`
	// Parent is as in foundTable.
	Parent string `json:"parent,omitempty"`
	// Source is the name of its own.
	Source string `json:"source,omitempty"`
	filtering
}

func (d *tableDetail) KeyColumns() []string { return d.Shape.Key }

// A tableState is a connector.TableState with its name and detail at hand.
type tableState struct {
	connector.TableState
	tableDetail
	name pg.Name
	// These are from the config. A state whose filter it no longer has is not followed.
	filter  choose.Filter
	hashKey []byte
}

// stateOf is given the table as it is now, or nil, to fill in a detail from an earlier release.
func (s *Source) stateOf(name string, stored connector.TableState, now *catalogTable) tableState {
	t := tableState{TableState: stored, tableDetail: *stored.Detail.(*tableDetail), filter: s.Filter(stored.Placement.Filter), hashKey: s.HashKey()}
	t.name, _ = pg.ParseName(name) // the source has named it
	t.Shape, t.Source = t.Shape.upgraded(now), s.name
	return t
}

// define returns the state that a table would be copied with. The stored one may be zero.
func (s *Source) define(name string, stored connector.TableState, now foundTable) tableState {
	var old tableState
	if stored.Detail != nil {
		old = s.stateOf(name, stored, nil)
	}
	t := tableState{tableDetail: tableDetail{Shape: old.Shape, MoneyScale: now.moneyScale, Parent: now.parent}, filter: s.Filter(now.placement.Filter), hashKey: s.HashKey()}
	t.Placement, t.Source = now.placement, s.name
	if t.Placement.Filter != 0 {
		t.filtering = old.filtering
		t.Filter, t.HashKey = t.filter, s.HashKeyOf(t.filter)
	}
	isAsked := old.Stale == "" || old.Placement != t.Placement
	if t.filter.Omit != nil && (isAsked || old.Shape.OID != now.OID) {
		t.Reviewed = now.Width
	}
	t = t.at(now.name(), now.shape())
	if old.Placement.Filter != t.Placement.Filter {
		t.rematch(old.Filter)
	}
	return t
}

func (t tableState) schema() (span.Schema, error) {
	return schemaOf(t.name.String(), t.sentColumns(t.Shape.Columns), t.Shape.Key, t.MoneyScale)
}

// isFollowed reports whether the stream's changes have the table's shape, or will once that is migrated.
func (t tableState) isFollowed() bool { return t.Stale == "" || !t.NeedsCopy }
