//go:build postgres

package postgres_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/pgtest"
	"github.com/logplayer/logplayer/internal/tool/pgserver"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

// A table with no key shows each row that is doubled.
const bag = "CREATE TABLE bag (id serial, pad char(100) DEFAULT ''); ALTER TABLE bag REPLICA IDENTITY FULL;"

func fill(rows int) string {
	return fmt.Sprintf("INSERT INTO bag (pad) SELECT 'x' FROM generate_series(1, %d);", rows)
}

func (r *rig) awaitFullLog() {
	check.Eventually(r, patience, "a full log", func() bool {
		storage := r.status().GetLog().GetStorage()
		return storage.SecondsUntilFull != nil && storage.GetSecondsUntilFull() == 0
	})
}

func TestSlotAdvancesWhileOnlyOtherTablesAreBusyAndATargetIsStopped(t *testing.T) {
	r := newRig(t, bag+"CREATE TABLE busy (v int)")
	r.follow("tables: [bag]")
	r.act(pb.Action_ACTION_PAUSE, "copy")
	r.sql(fill(1))
	r.sql("INSERT INTO busy SELECT generate_series(1, 1000)")
	end := r.sql("SELECT pg_current_wal_lsn()")
	check.Eventually(t, patience, "the slot to advance", func() bool {
		return r.sql("SELECT confirmed_flush_lsn >= '"+end+"' FROM pg_replication_slots") == "t"
	})
	r.restart() // which halts if the slot is past the stored checkpoint
	check.Equal(t, len(r.changes()), 1)
}

// The paused target fills the log, so each restart comes in the middle of the transaction.
func TestTransactionLargerThanTheLogArrivesOnceThroughRestarts(t *testing.T) {
	r := newRig(t, bag)
	r.follow("tables: [bag]", "log: {max_bytes: 4MiB}")
	r.act(pb.Action_ACTION_PAUSE, "copy")
	var rows strings.Builder
	for i := range 100_000 {
		fmt.Fprintln(&rows, i)
	}
	check.Must(r.session().CopyFrom(t.Context(), strings.NewReader(rows.String()), "COPY bag (id) FROM STDIN"))
	r.awaitFullLog()
	r.restart()
	r.awaitFullLog()
	check.OK(t, r.server.Stop(t.Context(), pgserver.Immediate))
	check.OK(t, r.server.Start(t.Context()))
	r.act(pb.Action_ACTION_RESUME, "copy")
	r.same("bag")
}

func TestPartsAreNumberedAndOnlyPastTheEntryLimit(t *testing.T) {
	r := newRig(t, bag)
	r.follow("tables: [bag]")
	r.sql(fill(100_000))
	r.sql(fill(120_000))
	var parts []string
	r.entries(func(e span.Entry) {
		for range e.Mutations() {
			parts = append(parts, fmt.Sprint(e.Part()))
			break
		}
	})
	check.Equal(t, parts, []string{"0 false", "1 false", "2 false", "3 true"})
}

func TestCopyOfAKeylessTableUnderWritesIsRedoneAfterACrash(t *testing.T) {
	r := newRig(t, bag+fill(60_000))
	stop := r.write("DELETE FROM bag WHERE ctid = (SELECT ctid FROM bag LIMIT 1);" + fill(2))
	r.start(r.config(slowly, "log: {max_bytes: 4MiB}"))
	r.copying()
	r.restart()
	r.reload(r.config(""))
	r.table("public.bag", "live")
	stop()
	r.same("bag")
}

func TestOpenTransactionDelaysANewTableAndNoOther(t *testing.T) {
	r := newRig(t, bag+"CREATE TABLE late (id int PRIMARY KEY)")
	r.follow("tables: [bag]")
	r.same("bag")
	open := r.session()
	pgtest.On(t, open, "BEGIN; INSERT INTO late VALUES (1)")
	r.reload(r.config("tables: [bag, late]"))
	r.sql(fill(1))
	check.Eventually(t, patience, "the row", func() bool { return r.copySQL("SELECT count(*) FROM bag") == "1" })
	check.Eventually(t, patience, "the reason", func() bool {
		return strings.Contains(r.table("public.late", "waiting"), "transactions that have written it and are still open")
	})
	pgtest.On(t, open, "COMMIT")
	r.same("bag", "late")
	check.Equal(t, r.sql("SELECT slot_name FROM pg_replication_slots"), "logplayer_shop")
}

func TestShutdownIsNotKeptWaiting(t *testing.T) {
	for name, way := range map[string]syscall.Signal{"fast": pgserver.Fast, "smart": pgserver.Smart} {
		for _, full := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " with a full log ", full), func(t *testing.T) {
				r := newRig(t, bag, "wal_sender_timeout = 0")
				r.start(fmt.Sprintf("log: {max_bytes: 2MiB}\nsources: [{name: shop, url: %q, tables: [bag]}]\ntargets: [{name: kv, url: bolt://kv}]", r.server.URL("postgres")))
				check.OK(t, r.wait(false))
				if full {
					r.act(pb.Action_ACTION_PAUSE, "kv")
					r.sql(fill(200_000))
					r.awaitFullLog()
				}
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				check.OK(t, r.server.Stop(ctx, way))
				check.OK(t, r.server.Start(ctx))
				r.act(pb.Action_ACTION_RESUME, "kv")
				check.OK(t, r.wait(false))
			})
		}
	}
}

func TestSourceHaltsAtABreakInItsHistoryAndCanStartOver(t *testing.T) {
	const drop = "SELECT pg_drop_replication_slot('logplayer_shop')"
	for cause, damage := range map[string]func(*rig){
		"slot logplayer_shop is gone": func(r *rig) { r.sql(drop) },
		"it was made again": func(r *rig) {
			r.sql(drop)
			r.sql("SELECT pg_create_logical_replication_slot('logplayer_shop', 'pgoutput')")
		},
		"has invalidated the slot": func(r *rig) {
			for range 3 {
				r.sql(fill(1) + "SELECT pg_switch_wal(); CHECKPOINT")
			}
		},
		"publication logplayer_shop is gone": func(r *rig) { r.sql("DROP PUBLICATION logplayer_shop") },
		"the log was restored": func(r *rig) {
			backup := filepath.Join(r.TempDir(), "backup")
			check.OK(r, os.CopyFS(backup, os.DirFS(r.Config.Data)))
			r.restart()
			r.sql(fill(1))
			end := r.sql("SELECT pg_current_wal_lsn()")
			check.Eventually(r, patience, "the slot to advance", func() bool {
				return r.sql("SELECT confirmed_flush_lsn >= '"+end+"' FROM pg_replication_slots") == "t"
			})
			r.Stop()
			r.Config.Data = backup
		},
		"this log did not make it": func(r *rig) { check.OK(r, os.RemoveAll(r.Config.Data)) },
		"another cluster": func(r *rig) {
			r.server = pgtest.StartOther(r.T)
			r.sql(bag)
			r.sql("CREATE DATABASE copy")
			r.repoint()
		},
	} {
		t.Run(cause, func(t *testing.T) {
			r := newRig(t, bag+fill(2), "max_slot_wal_keep_size = 1MB")
			r.follow("tables: [bag]")
			r.Stop()
			r.awaitIdleSlot()
			damage(r)
			r.sql(fill(1))
			r.restart()
			r.startOver(cause)
		})
	}
}

func (r *rig) awaitIdleSlot() {
	check.Eventually(r, patience, "the slot to be let go", func() bool { return r.sql("SELECT active FROM pg_replication_slots WHERE plugin = 'pgoutput'") == "f" })
}

// repoint gives the next start the URLs of the rig's present server.
func (r *rig) repoint() {
	next := check.Must(config.Parse(strings.NewReader(r.config("tables: [bag]")), r.Config.Data, all.Connectors))
	r.Config.Sources, r.Config.Targets = next.Sources, next.Targets
}

func (r *rig) startOver(cause string) {
	r.Helper()
	check.Error(r, r.wait(true), "source shop halted", cause, "logplayer source recopy shop")
	unconfirmed := check.Must(r.admin.Act(r.Context(), &pb.ActRequest{Action: pb.Action_ACTION_RECOPY, Name: "shop"}))
	check.Equal(r, unconfirmed.GetDone(), false)
	r.act(pb.Action_ACTION_RECOPY, "shop")
	check.OK(r, r.wait(true))
	r.act(pb.Action_ACTION_RESEED, "copy") // for a target that the log has not fed
	r.sql(fill(1))
	r.same("bag")
}

func (r *rig) standby(settings ...string) *pgserver.Server {
	standby := check.Must(r.server.Standby(r.Context(), []string{"-C", "-S", "standby"}, settings...))
	r.Cleanup(func() { check.OK(r, standby.Remove()) })
	return standby
}

func (r *rig) promote(standby *pgserver.Server) {
	r.Stop()
	r.server = standby
	r.repoint()
	r.restart()
	check.Eventually(r, patience, "the standby to be noticed", func() bool { return strings.Contains(r.source().GetError(), "is a standby") })
	r.sql("SELECT pg_promote()")
	r.sql(fill(1))
}

func TestPromotionWithoutAFailoverSlotHaltsTheSource(t *testing.T) {
	r := newRig(t, bag+fill(2))
	r.follow("tables: [bag]")
	standby := r.standby()
	r.Stop()
	check.OK(t, r.server.Stop(t.Context(), pgserver.Fast)) // which sends the standby all
	r.promote(standby)
	r.startOver("a promoted standby that never had it")
}

func TestPromotionFromBehindHaltsTheSource(t *testing.T) {
	r := newRig(t, bag+fill(2))
	r.follow("tables: [bag]")
	standby := r.standby()
	check.OK(t, standby.Stop(t.Context(), pgserver.Fast))
	r.sql(fill(1))
	r.same("bag")
	check.OK(t, r.server.Stop(t.Context(), pgserver.Immediate))
	check.OK(t, standby.Start(t.Context()))
	r.promote(standby)
	r.startOver("promoted from behind")
}

func TestDropLeavesNothingInPostgres(t *testing.T) {
	r := newRig(t, bag)
	r.follow("tables: [bag]")
	r.act(pb.Action_ACTION_DROP_SOURCE, "shop")
	r.restart()
	check.Error(t, r.wait(true), "an operator has dropped")
	check.Equal(t, r.source().GetState(), "dropped")
	check.Equal(t, r.sql("SELECT (SELECT count(*) FROM pg_replication_slots), (SELECT count(*) FROM pg_publication)"), "0|0")
	r.startOver("dropped")
}

// A restored server has the same identifier, timeline and slot, and soon more WAL than the log has read.
func TestRestoredServerHaltsTheSourceUntilAnOperatorActs(t *testing.T) {
	for name, daemonSeesIt := range map[string]bool{"with the daemon up": true, "with the daemon down": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, bag+fill(2))
			r.follow("tables: [bag]")
			whileDown := func(script string) {
				check.OK(t, r.server.Stop(t.Context(), pgserver.Fast))
				cmd := exec.Command("sh", "-ec", script)
				cmd.Dir = r.server.Dir
				check.Must(cmd.Output())
				check.OK(t, r.server.Start(t.Context()))
			}
			whileDown("cp -a data backup")
			r.sql(fill(500))
			r.same("bag")
			if !daemonSeesIt {
				r.Stop()
			}
			whileDown("rm -r data; mv backup data")
			if daemonSeesIt {
				check.Error(t, r.wait(true), "source shop halted", "restored")
				r.table("public.bag", "stopped")
			}
			for range 4 {
				r.sql(fill(500))
			}
			r.restart()
			check.Error(t, r.wait(true), "source shop halted", "restored")
			r.restart()
			r.startOver("restored")
		})
	}
}
