package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/logplayer/logplayer/internal/base/retry"
	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
	"github.com/logplayer/logplayer/span"
)

func (s *session) keepSurveying(ctx context.Context, wanted <-chan struct{}) error {
	// Nothing in the database is changed until the stream has shown that it is the right one.
	err := s.feed.Await(ctx, 0)
	if err == nil {
		err = s.publishByLeaf(ctx)
	}
	for err == nil {
		var took time.Duration
		took, err = s.survey(ctx)
		if err == nil {
			err = retry.Sleep(ctx, max(surveyEvery, 20*took), wanted)
		}
	}
	return err
}

// survey brings the publication and the tables' states up to date. It returns how long the catalog took to read.
func (s *session) survey(ctx context.Context) (took time.Duration, err error) {
	var found map[string]foundTable
	err = s.feed.Survey(ctx, func() (survey connector.Survey, err error) {
		if err := s.feed.Between(ctx, func() error { clear(s.touched); return nil }); err != nil {
			return nil, err
		}
		began := time.Now()
		found, err = s.find(ctx, s.catalog, s.cache)
		took = time.Since(began)
		if err == nil {
			err = s.prepareTables(ctx, found)
		}
		if err != nil {
			return nil, err
		}
		survey = s.assess(found, s.feed.TableStates(), func(table string, p connector.Placement) string { return s.feed.NeedsWholeRows(ctx, table, p) })
		return survey, s.updatePublication(ctx, found, survey)
	}, func(survey connector.Survey) error { return s.settle(ctx, found, survey) })
	return took, err
}

// prepareTables does the part of a survey that needs a lock on a table.
func (s *session) prepareTables(ctx context.Context, found map[string]foundTable) error {
	var changed []string
	for name, now := range found {
		if now.catalogTable == nil {
			continue
		}
		isChanged, refusal := s.passOnIdentity(ctx, now.catalogTable) // after which the table's problem has the statement
		now.isBusy = isTransient(refusal)
		if err := s.addExpressions(ctx, &now); err != nil {
			return err
		}
		if isChanged && refusal == nil {
			changed = append(changed, name)
		}
		found[name] = now
	}
	return s.describeAgain(ctx, found, changed)
}

func (s *session) addExpressions(ctx context.Context, t *foundTable) error {
	err := s.catalog.addExpressions(ctx, s.cache, t.catalogTable)
	if isTransient(err) {
		t.isBusy = true
		return nil
	}
	return err
}

// describeAgain is for the tables that the survey has changed.
func (s *session) describeAgain(ctx context.Context, found map[string]foundTable, names []string) error {
	lookups := make([]lookup, len(names))
	for i, name := range names {
		lookups[i].OID = found[name].OID
	}
	described, err := s.catalog.describeTables(ctx, s.cache, lookups)
	for i := 0; err == nil && i < len(names); i++ {
		t, now := found[names[i]], described[i]
		if now == nil || now.name() != t.name() {
			t.isBusy = true
		} else {
			now.moneyScale, t.catalogTable = t.moneyScale, now
			err = s.addExpressions(ctx, &t)
		}
		found[names[i]] = t
	}
	return err
}

// assess is the part of a survey that changes nothing.
func (*Source) assess(found map[string]foundTable, states map[string]connector.TableState, needsWholeRows func(string, connector.Placement) string) connector.Survey {
	survey := connector.Survey{}
	for name, now := range found {
		result := connector.TableSurvey{Placement: now.placement, Problem: now.unfit(now.placement)}
		wholeRows := func() error { return now.lacksWholeRows(func() string { return needsWholeRows(name, now.placement) }) }
		stored, exists := states[name]
		switch {
		case !exists:
			if result.Problem == nil {
				result.Problem = wholeRows()
			}
			result.Unsettled = result.Problem == nil
		case now.catalogTable == nil:
			result.Unsettled = true
		default:
			t := stateOf(name, stored, now.catalogTable)
			isSettled := t.isAt(now.name(), now.shape()) && t.Placement == now.placement && now.wrongMoney(t.MoneyScale) == nil && t.unproved(now.catalogTable) == ""
			result.Unsettled = t.isFollowed() && !isSettled || t.NeedsCopy && result.Problem == nil
			// A target that needs whole rows halts by itself, so it does not keep the others from a repair.
			if isSettled && !t.NeedsCopy && t.Stale == "" {
				result.Problem = cmp.Or(now.lacksIdentity(now.placement), wholeRows())
			}
		}
		if now.catalogTable != nil {
			result.Missing, result.Unsent = now.unlistedChildren(found), now.unsent()
		}
		if now.isBusy {
			result.Problem, result.Unsettled = nil, true
		}
		survey[name] = result
	}
	return survey
}

// updatePublication keeps it to the tables that are safe to publish.
func (s *session) updatePublication(ctx context.Context, found map[string]foundTable, survey connector.Survey) error {
	stays, added := map[string]bool{}, []string(nil)
	for _, name := range slices.Sorted(maps.Keys(found)) {
		now, result := found[name], survey[name]
		if now.catalogTable == nil {
			continue
		}
		stored, hasState := s.feed.Table(name)
		// It stays even if it cannot be added here, since its owner may do that.
		stays[name] = result.Problem == nil && !now.isBusy || (hasState || now.isBusy) && !now.breaksWrites()
		if result.Problem != nil || now.isBusy || now.isPublished() {
			continue
		}
		result.Problem = s.publish(ctx, now.catalogTable)
		result.Unsettled = result.Problem == nil || hasState && !stored.NeedsCopy
		if isTransient(result.Problem) {
			result.Problem, result.Unsettled, now.isBusy = nil, true, true
		} else {
			added = append(added, name)
		}
		found[name], survey[name] = now, result
	}
	if err := s.describeAgain(ctx, found, added); err != nil {
		return err
	}
	published, oids := map[uint32]bool{}, map[uint32]string{}
	for name := range stays {
		now, result := found[name], survey[name]
		if _, hasState := s.feed.Table(name); hasState && now.isPublishedSingly() && !now.isPublished() && result.Problem != nil {
			result.Missing = fmt.Errorf("a partition cannot be published: %w", result.Problem)
		}
		for _, oid := range now.members() {
			published[oid] = stays[name]
		}
		survey[name], oids[now.OID] = result, name
	}
	s.cache.keepOnly(oids)
	return s.unpublishOthers(ctx, published)
}

// isTransient reports whether a table could not be published only because a migration is at work on it.
func isTransient(err error) bool {
	const lockNotAvailable, undefinedTable, deadlock = "55P03", "42P01", "40P01"
	return slices.Contains([]string{lockNotAvailable, undefinedTable, deadlock}, pg.Code(err))
}

// settle waits until the stream has passed all that the survey has seen. Any table that the stream has found altered
// meanwhile is left to the next survey, since this one may be older.
func (s *session) settle(ctx context.Context, found map[string]foundTable, survey connector.Survey) error {
	var unsettled, left []string
	for name, result := range survey {
		if result.Unsettled {
			unsettled = append(unsettled, name)
		}
	}
	for name := range s.feed.TableStates() {
		if _, stays := found[name]; !stays {
			left = append(left, name)
		}
	}
	if unsettled == nil && left == nil {
		return nil
	}
	slices.Sort(unsettled)
	slices.Sort(left)
	if err := s.addSchemas(found, unsettled); err != nil {
		return err
	}
	if err := s.awaitStream(ctx); err != nil {
		return err
	}
	return s.feed.Between(ctx, func() error {
		plan := settlement{s, found, survey, maps.Clone(s.touched)}
		return plan.run(ctx, slices.Concat(left, unsettled))
	})
}

// addSchemas adds them all at once, which is far cheaper. If there is no room for all, each table tries for its own.
func (s *session) addSchemas(found map[string]foundTable, names []string) error {
	var schemas []span.Schema
	for _, name := range names {
		if now := found[name]; now.catalogTable != nil {
			if schema, err := schemaOf(name, now.shape().Columns, now.key(), now.moneyScale); err == nil {
				schemas = append(schemas, schema)
			}
		}
	}
	if err := s.feed.AddSchemas(schemas...); !errors.Is(err, connector.ErrNoRoomForSchemas) {
		return err
	}
	return nil
}

// awaitStream returns once the stream has passed all that has committed by now. That can take hours, and a table that
// loses its key meanwhile must leave the publication all the same.
func (s *session) awaitStream(ctx context.Context) error {
	fence, err := s.catalog.fence(ctx)
	for err == nil {
		limited, cancel := context.WithTimeout(ctx, 2*surveyEvery)
		err = s.feed.Await(limited, fence)
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		}
		err = s.unpublishBroken(ctx)
	}
	return err
}

func (s *session) unpublishBroken(ctx context.Context) error {
	found, err := s.find(ctx, s.catalog, s.cache)
	if err != nil {
		return err
	}
	published := map[uint32]bool{}
	for _, now := range found {
		if now.catalogTable == nil {
			continue
		}
		for _, oid := range now.members() {
			published[oid] = !now.breaksWrites()
		}
	}
	return s.unpublishOthers(ctx, published)
}

// A settlement brings states to what a survey has found. It needs the feed's turn.
type settlement struct {
	*session
	found  map[string]foundTable
	survey connector.Survey
	newer  map[uint32]bool // the tables of which the stream may know more
}

func (p settlement) run(ctx context.Context, names []string) error {
	byOID := map[uint32]foundTable{}
	for _, now := range p.found {
		if now.catalogTable != nil {
			byOID[now.OID] = now
		}
	}
	// One rename may free the name for another.
	for again := true; again; {
		again = false
		for _, name := range names {
			renamed, err := p.rename(ctx, name, byOID)
			if err != nil {
				return err
			}
			again = again || renamed
		}
	}
	for _, name := range names {
		if err := p.settleTable(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (p settlement) rename(ctx context.Context, name string, byOID map[uint32]foundTable) (renamed bool, err error) {
	stored, exists := p.feed.Table(name)
	if !exists {
		return false, nil
	}
	found := byOID[stateOf(name, stored, nil).Shape.OID]
	now := found.catalogTable
	t := stateOf(name, stored, now)
	if now == nil || now.name() == t.name || p.newer[now.OID] || found.isBusy || t.Stale != "" || !p.canRename(t, now.name()) || t.unproved(now) != "" {
		return false, nil
	}
	if err := p.migrate(ctx, 0, t, now.name(), now.shape(), now); err != nil {
		return false, err
	}
	return true, nil
}

func (p settlement) settleTable(ctx context.Context, name string) error {
	now, result := p.found[name], p.survey[name]
	stored, exists := p.feed.Table(name)
	var t tableState
	if exists {
		t = stateOf(name, stored, now.catalogTable)
	}
	if exists && p.newer[t.Shape.OID] || now.catalogTable != nil && p.newer[now.OID] || now.isBusy {
		result.Unsettled = true
		p.report(name, result)
		return nil
	}
	result.Unsettled = false
	p.report(name, result)
	switch {
	case now.catalogTable == nil && exists:
		_, selected := p.selects(t.name)
		p.forget(t)
		return p.feed.Remove(ctx, name, selected || p.found[t.Parent].catalogTable != nil)
	case now.catalogTable == nil:
		return nil
	case exists && t.isFollowed():
		if err := p.catchUp(ctx, t, now); err != nil {
			return err
		}
		stored, _ = p.feed.Table(name)
	}
	if (!exists || stored.NeedsCopy || stored.Placement != now.placement) && result.Problem == nil {
		p.copy(name, t, now)
	}
	return nil
}

func (p settlement) report(name string, result connector.TableSurvey) {
	if _, ok := p.survey[name]; ok {
		p.survey[name] = result
	}
}

// forget stops the stream from taking an oid for a table's.
func (p settlement) forget(t tableState) {
	if p.names[t.Shape.OID] == t.name.String() {
		p.follow(t.Shape.OID, "")
	}
}

func (p settlement) catchUp(ctx context.Context, t tableState, now foundTable) error {
	why := "another table has taken its name"
	if now.OID == t.Shape.OID {
		why = cmp.Or(t.unproved(now.catalogTable), words.Error(now.wrongMoney(t.MoneyScale)))
	}
	if t.Placement != now.placement && p.survey[t.name.String()].Problem != nil {
		why = cmp.Or(why, "its shard_by has changed")
	}
	if why == "" {
		return p.migrate(ctx, 0, t, t.name, now.shape(), now.catalogTable)
	}
	p.feed.Invalidate(t.name.String(), why)
	p.forget(t)
	return nil
}

func (p settlement) copy(name string, old tableState, now foundTable) {
	result := p.survey[name]
	defer func() { p.survey[name] = result }()
	if !now.isPublished() || now.unfit(now.placement) != nil { // it was altered while it was being published
		result.Unsettled = true
		return
	}
	detail := &tableDetail{Shape: now.shape(), MoneyScale: now.moneyScale, Parent: now.parent}
	schema, err := schemaOf(name, detail.Shape.Columns, detail.Shape.Key, detail.MoneyScale)
	if err == nil {
		err = p.feed.AddSchemas(schema)
	}
	if err != nil {
		result.Problem = err
		return
	}
	p.forget(old)
	p.feed.Copy(connector.Definition{Schema: schema, Detail: detail}, now.placement, old.Detail != nil && old.Shape.OID != now.OID)
	p.follow(now.OID, name)
}
