package source

import (
	"context"
	"errors"
	"log/slog"

	"github.com/logplayer/logplayer/internal/base/notify"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/log/writer"
	"github.com/logplayer/logplayer/span"
)

// A feed is the connector.Feed of one try.
type feed struct{ *batcher }

func (f feed) Phase() connector.Phase                       { return f.store.state().Phase }
func (f feed) TableStates() map[string]connector.TableState { return f.store.allTables() }
func (f feed) Diverge(table, cause string) error            { return f.store.diverge(table, cause) }
func (f feed) SurveyWanted() <-chan struct{}                { return f.wake }
func (f feed) Durable() (durable, wanted connector.Offset)  { return f.progress.read() }
func (f feed) Hurry() notify.Bell                           { return f.hurry }
func (f feed) Logger() *slog.Logger                         { return f.logger }
func (f feed) Connected()                                   { f.update(func(s *status) { s.failure = nil }) }
func (f feed) SetHead(head connector.Offset)                { f.update(func(s *status) { s.head = head }) }
func (f feed) SetDelay(why string)                          { f.update(func(s *status) { s.delay = why }) }

func (f feed) LeftOut(table, row string, cause error) { f.logLeftOut(table, row, cause) }

func (f feed) AddSchemas(schemas ...span.Schema) error {
	err := f.log.AddSchemas(schemas...)
	if errors.Is(err, writer.ErrNoRoomForSchemas) {
		return connector.ErrNoRoomForSchemas
	}
	return err
}

// StartAfresh raises the epoch first. So after a crash in the middle, no earlier checkpoint passes for this one's.
func (f feed) StartAfresh(ctx context.Context, create func() (connector.Offset, error)) error {
	err := f.store.write(func(e *edit) {
		e.restart(connector.Creating)
		e.Epoch++
	})
	if err != nil {
		return err
	}
	f.at = checkpoint{Epoch: f.store.state().Epoch}
	start, err := create()
	if err == nil {
		err = f.Advance(ctx, start)
	}
	if err != nil {
		return err
	}
	return f.store.write(func(e *edit) { e.Phase = connector.Following })
}

func (f feed) Survey(ctx context.Context, look func(map[string]connector.TableState) (connector.Survey, error)) error {
	var number uint64
	f.update(func(s *status) {
		s.surveysBegun++
		number = s.surveysBegun
	})
	before := f.store.allTables()
	found, err := look(before)
	if err != nil {
		return err
	}
	AddGaps(ctx, found, f.findGaps)
	if err := f.store.write(func(e *edit) { e.follow(before, found) }); err != nil {
		return err
	}
	f.update(func(s *status) {
		f.logSurvey(s.survey, found)
		s.survey, s.surveysEnded = found, number
	})
	return nil
}

// AddGaps marks the tables of a survey for which a target lacks what the source does not send.
func AddGaps(ctx context.Context, survey connector.Survey, find FindGaps) {
	unsent := map[string]connector.Unsent{}
	for name, t := range survey {
		if t.Unsent != nil && t.Missing == nil {
			unsent[name] = *t.Unsent
		}
	}
	for name, gap := range find(ctx, unsent) {
		t := survey[name]
		t.Missing = gap
		survey[name] = t
	}
}
