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
func (s *Source) assess(found map[string]foundTable, states map[string]connector.TableState, needsWholeRows func(string, connector.Placement) string) connector.Survey {
	survey, problems := connector.Survey{}, s.filterProblems(found, states)
	for name, err := range problems {
		survey[name] = connector.TableSurvey{Problem: err}
	}
	for name, now := range found {
		result := connector.TableSurvey{Placement: now.placement, Problem: cmp.Or(problems[name], now.unfit(now.placement))}
		wholeRows := func() error {
			return now.lacksWholeRows(func() string {
				if s.Filter(now.placement.Filter).Where != "" {
					return "a row that starts to match its `where` must be sent whole"
				}
				return needsWholeRows(name, now.placement)
			})
		}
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
			t := s.stateOf(name, stored, now.catalogTable)
			isSettled := t.isAt(now.name(), now.shape()) && t.Placement == now.placement && now.wrongMoney(t.MoneyScale) == nil && t.unproved(now.catalogTable) == ""
			if result.Problem == nil && t.Shape.OID != now.OID { // as after a swap, since LIKE does not copy the replica identity
				result.Problem = wholeRows()
			}
			result.Unsettled = t.isFollowed() && !isSettled || t.NeedsCopy && result.Problem == nil
			// A target that needs whole rows halts by itself, so it does not keep the others from a repair.
			switch flows := isSettled && !t.NeedsCopy && t.Stale == ""; {
			case flows && t.IsCopying:
				result.Warning = cmp.Or(wholeRows(), t.gained())
			case flows:
				result.Problem, result.Warning = cmp.Or(now.exposure, now.lacksIdentity(now.placement), wholeRows()), t.gained()
			case t.Placement != now.placement && result.Problem == nil && s.Filter(now.placement.Filter).Where != "":
				result.Problem = wholeRows()
			}
		}
		if now.catalogTable != nil {
			var hidden []int
			if now.placement.Filter != 0 {
				hidden = s.define(name, stored, now).Hidden
			}
			result.Missing, result.Unsent = cmp.Or(now.clash, now.unlistedChildren(found)), now.unsent(hidden)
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
			stored, _ := s.feed.Table(name)
			if schema, err := s.define(name, stored, now).schema(); err == nil {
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
