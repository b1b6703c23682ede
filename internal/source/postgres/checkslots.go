package postgres

import (
	"fmt"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// failoverVersion is the first PostgreSQL that can keep a logical slot on a standby.
const failoverVersion = 17

func (src examined) slotNamed(name string) (serverSlot, bool) {
	i := slices.IndexFunc(src.Slots, func(slot serverSlot) bool { return slot.Name == name })
	if i < 0 {
		return serverSlot{}, false
	}
	return src.Slots[i], true
}

func checkSlot(s exam.Report, src examined, e *connector.SourceExam) {
	startOver := "start over, which copies every table again: logplayer source recopy " + words.Arg(src.name) + " --yes"
	switch slot, exists := src.slotNamed(src.Slot); {
	case !exists && e.Phase == connector.Following:
		s.Fault("the slot "+src.Slot+" is gone, and the log has followed it", "If `url` is right, "+startOver)
	case !exists:
		s.OK("the slot %s is not there yet", src.Slot)
	case slot.Plugin != "pgoutput" || slot.Database != src.Place.Database:
		s.Fault(fmt.Sprintf("the slot %s is one of another database or plugin", src.Slot),
			fmt.Sprintf("Correct `url`, or give the source another `slot`. If nothing needs that one: SELECT pg_drop_replication_slot('%s');", src.Slot))
	case e.NewLog:
		s.Fault("the slot "+src.Slot+" exists, but the log that made it is not in `data`",
			"Correct `data`, or give the source another `slot` if another daemon uses this one. Or, once the daemon runs, "+startOver)
	case slot.Lost:
		s.Fault("PostgreSQL has invalidated the slot "+src.Slot, "Raise max_slot_wal_keep_size if that was the cause, and "+startOver)
	case !src.Publication:
		s.Fault("the slot "+src.Slot+" is there, but its publication is gone", "Once the daemon runs, "+startOver)
	default:
		s.OK("the slot %s keeps %s of WAL", src.Slot, slot.Keeps)
	}
}

// checkSlotRoom wants a slot for each source on the server, and one more for each one's snapshot.
func checkSlotRoom(s exam.Report, src examined, sharing []examined) {
	lacking, snapshots := 0, 0
	for _, other := range sharing {
		if _, exists := src.slotNamed(other.Slot); !exists {
			lacking++
		}
		snapshots += min(len(other.Named())+len(other.Patterns()), 1)
	}
	_, started := src.slotNamed(src.Slot)
	free := src.MaxSlots - len(src.Slots)
	text := fmt.Sprintf("the server has %s free, of %d", words.Count(free, "replication slot"), src.MaxSlots)
	remedy := raise("max_replication_slots", len(src.Slots)+lacking+snapshots)
	switch needed := lacking + min(snapshots, 1); {
	case free >= needed:
		s.OK("%s", text)
	case started:
		s.Warn(text+", which leaves none for the snapshot of a reseed or verify", remedy)
	default:
		s.Fault(fmt.Sprintf("%s, and it takes %d: one for each source that has none, and one for a snapshot", text, needed), remedy)
	}
}

// checkSenders counts those that running sources hold as theirs to use.
func checkSenders(s exam.Report, src examined, sharing []examined) {
	if pg.Code(src.Refusal) == pg.CodeTooManyConnections {
		return // which has its finding
	}
	others := src.Senders
	for _, other := range sharing {
		if _, started := src.slotNamed(other.Slot); started {
			others = max(others-min(other.OwnSenders, mostSenders), 0)
		}
	}
	free, most := src.MaxSenders-others, mostSenders*len(sharing)
	text := fmt.Sprintf("the server has %s free for %s, of %d", words.Count(free, "WAL sender"), words.Count(len(sharing), "source"), src.MaxSenders)
	switch {
	case free >= most:
		s.OK("%s", text)
	case free > 2*len(sharing):
		s.Warn(fmt.Sprintf("%s, and a source uses up to %d when a wait meets a reseed or verify", text, mostSenders), raise("max_wal_senders", others+most))
	default:
		s.Fault(text+", and a source takes 2, and 1 more for a wait, reseed or verify", raise("max_wal_senders", others+most))
	}
}

func checkKeepSize(s exam.Report, src examined) {
	if limit := src.Settings["max_slot_wal_keep_size"]; limit != "-1" {
		s.OK("max_slot_wal_keep_size is %s, which guards the server's disk. A source that falls further behind loses its slot, and must copy every table again", limit)
		return
	}
	s.Warn("max_slot_wal_keep_size is unlimited: the slot is never lost, but while the daemon is down or its log is full, WAL can fill the server's disk",
		"Watch that disk, or set a limit that fits it, past which every table must be copied again: ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();")
}

func checkStandbys(s exam.Report, src examined) {
	var physical []string
	for _, slot := range src.Slots {
		if slot.Physical && !slot.Temporary {
			physical = append(physical, slot.Name)
		}
	}
	awaited := strings.FieldsFunc(strings.ToLower(src.Settings["synchronized_standby_slots"]), func(r rune) bool { return strings.ContainsRune(`, "`, r) })
	for _, name := range awaited {
		if slot, exists := src.slotNamed(name); !exists || !slot.Physical || !slot.Active {
			s.Fault("synchronized_standby_slots names "+name+", which no standby is using, and the source's stream waits for it",
				"Start that standby, or run: "+awaitStandbys(slices.DeleteFunc(slices.Clone(awaited), func(other string) bool { return other == name })))
		}
	}
	unawaited := slices.DeleteFunc(slices.Clone(physical), func(name string) bool { return slices.Contains(awaited, name) })
	const ahead = ", so targets can get changes that a promoted standby lacks, and the source must then start over"
	const onStandby = " On each standby, set hot_standby_feedback and sync_replication_slots on, and a dbname in primary_conninfo"
	switch {
	case len(physical)+src.Standbys == 0:
	case src.Version < failoverVersion:
		s.Warn(fmt.Sprintf("the server has a standby, and before PostgreSQL %d a promotion loses the slot", failoverVersion),
			"Upgrade, or after a promotion copy every table again: logplayer source recopy "+words.Arg(src.name)+" --yes")
	case len(physical) == 0:
		s.Warn("the server's standby has no slot for synchronized_standby_slots to name"+ahead,
			"Run: SELECT pg_create_physical_replication_slot('standby'); and make that its primary_slot_name. Then run: "+awaitStandbys([]string{"standby"})+onStandby)
	case len(unawaited) > 0:
		s.Warn("synchronized_standby_slots lacks "+strings.Join(unawaited, ", ")+ahead,
			"If that is a standby that may be promoted, run: "+awaitStandbys(slices.Concat(awaited, unawaited))+onStandby)
	default:
		s.OK("synchronized_standby_slots has each standby's slot, so no target gets ahead of them")
	}
}

// checkSynchronousNames looks for the source among the standbys that commits wait for.
func checkSynchronousNames(s exam.Report, src examined) {
	setting, own := src.Settings["synchronous_standby_names"], src.Settings["application_name"]
	names := strings.FieldsFunc(setting, func(r rune) bool { return strings.ContainsRune(`, "()`, r) })
	if slices.ContainsFunc(names, func(name string) bool { return name == "*" || strings.EqualFold(name, own) }) {
		s.Fault("synchronous_standby_names is "+setting+", which takes the source for a standby, so commits may wait seconds for it",
			"List the standbys there by their own names")
	}
}

func awaitStandbys(slots []string) string {
	return fmt.Sprintf("ALTER SYSTEM SET synchronized_standby_slots = '%s'; SELECT pg_reload_conf();", strings.Join(slots, ", "))
}

func checkLeftovers(s exam.Report, src examined, sources []*Source) {
	for _, slot := range src.Slots {
		known := slices.ContainsFunc(sources, func(c *Source) bool { return c.Slot == slot.Name })
		switch {
		case known || slot.Temporary || slot.Physical || !strings.HasPrefix(slot.Name, "logplayer_"):
		case slot.Active:
			s.OK("the slot %s is no source's here, and something else is reading it", slot.Name)
		default:
			s.Warn(fmt.Sprintf("the slot %s is no source's here and nothing is reading it, yet it keeps %s of WAL", slot.Name, slot.Keeps),
				fmt.Sprintf("Unless it is a stopped daemon's, run in the database %s: SELECT pg_drop_replication_slot('%s'); DROP PUBLICATION IF EXISTS %[2]s;", slot.Database, slot.Name))
		}
	}
}
