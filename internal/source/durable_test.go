//go:build postgres

package source_test

import (
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/logplayer/logplayer/internal/check"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/disk"
	"github.com/logplayer/logplayer/internal/disk/disktest"
	"github.com/logplayer/logplayer/internal/logservice"
	"github.com/logplayer/logplayer/internal/memstore"
	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/internal/source"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/wal"
)

func TestNothingIsConfirmedThatThePowerCutThenLoses(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY)")
	platter, quiet := disktest.New(1), slog.New(slog.DiscardHandler)
	var stall atomic.Bool
	stalled, cut := make(chan struct{}), make(chan struct{})
	platter.Before = func(op string) error {
		if op != "write" || !stall.Swap(false) {
			return nil
		}
		close(stalled)
		<-cut
		return disktest.ErrDead
	}
	open := func() (*logservice.Service, *source.Source) {
		log := check.Must(logservice.Open("", wal.Options{Logger: quiet, Env: disk.Env{Folder: platter.Folder()}}))
		s := check.Must(source.Open(source.Config{
			Name: "shop", Slot: "shop", URL: check.Must(pg.ParseURL(r.server.URL("postgres"))), Tables: []source.Table{{Name: pg.Name{Schema: "public", Table: "t"}}},
		}, log.Writer, new(config.Config).Lacks, quiet))
		s.Start()
		t.Cleanup(s.Close)
		check.OK(t, s.Wait(t.Context()))
		return log, s
	}
	_, s := open()
	stall.Store(true)
	inserted := r.sql("INSERT INTO t VALUES (1); SELECT pg_current_wal_insert_lsn()")
	<-stalled
	sent := r.sql("SELECT now()")
	check.Eventually(t, patience, "the source to speak after it has been sent the row", func() bool {
		return r.sql("SELECT bool_or(sent_lsn > '"+inserted+"' AND reply_time > '"+sent+"'::timestamptz + '1s') FROM pg_stat_replication") == "t"
	})
	check.Equal(t, r.sql("SELECT confirmed_flush_lsn < '"+inserted+"' FROM pg_replication_slots"), "t")
	close(cut)
	s.Close()
	platter.CutPower()

	log, _ := open()
	var values []string
	for each, err := range log.Read(t.Context(), span.Position{}, log.Info().End.Index(), nil) {
		check.OK(t, err)
		values = append(values, memstore.Values(each)...)
	}
	check.Equal(t, values, []string{"", `{"id":1}`}) // the copy's truncate, and the row
}
