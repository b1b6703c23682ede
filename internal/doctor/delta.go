package doctor

import (
	"context"
	"log/slog"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/span"
)

// checkTable reads a Delta table's log, and writes nothing to it.
func (e *exam) checkTable(ctx context.Context, s subject, t config.Target, log *knownLog) {
	if dir := t.URL.Dir(); dir != "" { // other users' engines may well need to read it
		if _, err := writable(dir); err != nil {
			s.fault(err.Error(), "Choose another folder, or make this one and give it to the daemon's user")
			return
		}
	}
	store, err := t.URL.Open(t.Settings, slog.New(slog.DiscardHandler))
	if err != nil {
		s.failed(err, "")
		return
	}
	defer store.Close()
	look := func() (span.Position, error) {
		ctx, cancel := context.WithTimeout(ctx, 6*timeout)
		defer cancel()
		conn, err := store.Connect()
		if err != nil {
			return span.Position{}, err
		}
		defer conn.Close()
		return conn.Position(ctx, log.name)
	}
	if pos, err := look(); err != nil {
		s.failed(err, "")
	} else {
		e.checkPosition(ctx, s, t, pos, look, log)
	}
}
