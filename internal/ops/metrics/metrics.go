// Package metrics serves a daemon's status to Prometheus. The status is read when it is scraped,
// so delivery pays nothing for it.
//
// A value that is not known has no sample. Labels hold only what an operator bounds: the names of
// producers and holds are chosen by clients, and are left out.
package metrics

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// Handler serves the status as metrics, beside those of Go and of the process.
func Handler(status func(context.Context) *pb.StatusResponse) http.Handler {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A collector gets no context, so each request has a registry of its own.
		var s samples
		s.add(status(r.Context()))
		scrape := prometheus.NewRegistry()
		scrape.MustRegister(s)
		promhttp.HandlerFor(prometheus.Gatherers{process, scrape}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}

var (
	buildInfo         = gauge("build_info", "1, with the daemon's version.", "version")
	reloadOK          = gauge("config_last_reload_successful", "0 if the last reload was refused, and else 1.")
	certificateExpiry = gauge("certificate_expiry_timestamp_seconds", "When the certificate that the daemon serves ends.")
	deniedCalls       = counter("denied_calls_total", "Calls that lacked a right.")
	connections       = gauge("connections", "Open connections of clients.")
	maxConnections    = gauge("max_connections", "The limit on connections.")
	streams           = gauge("streams", "Open calls of clients.")
	maxStreams        = gauge("max_streams", "The limit on streams.")
	buffered          = gauge("buffered_bytes", "Bytes held in memory for clients.")
	maxBuffered       = gauge("max_buffered_bytes", "The limit on buffered bytes.")
	limitReached      = counter("limit_reached_total", "Times that a limit has turned something away or made it wait.", "limit")

	logUp        = gauge("log_up", "0 if the log is out of reach or takes no appends, and else 1.")
	logRole      = gauge("log_role", "1 for what the daemon is to the log, and 0 for the other roles.", "log", "role")
	logDrain     = gauge("log_drain_state", "1 for how far a drain of the log has come, and 0 for the other states.", "log", "state")
	logFirst     = gauge("log_first_index", "Index of the oldest entry in the log.")
	logLast      = gauge("log_last_index", "Index of the newest durable entry.")
	logSize      = gauge("log_size_bytes", "Size of the log's files.")
	logMax       = gauge("log_max_bytes", "The limit on the log's size.")
	logHeld      = gauge("log_held_bytes", "The part of the log that holds keep from being deleted.")
	logWritten   = counter("log_written_bytes_total", "Bytes appended to the log.")
	logUntilFull = gauge("log_until_full_seconds", "Time until appends stop, at the present rates.")
	oldestHold   = gauge("log_oldest_hold_index", "Index after which the oldest hold keeps the log.")
	producers    = gauge("log_producers", "Producers that the log knows.")

	targetState    = gauge("target_state", "1 for the state that the target is in, and 0 for the others.", "target", "state")
	targetIndex    = gauge("target_index", "Index up to which the target has its part of the log.", "target")
	targetPending  = gauge("target_pending_entries", "Entries of the log after the target's index.", "target")
	targetAge      = gauge("target_pending_age_seconds", "Age of the target's oldest pending entry, or 0 if it has none.", "target")
	targetTrimmed  = gauge("target_until_trimmed_seconds", "Time until Kafka's retention may delete what the target lacks.", "target")
	targetSent     = counter("target_sent_bytes_total", "Bytes of spans sent to the target.", "target")
	targetFailures = counter("target_failures_total", "Times that the target has become suspended or halted.", "target")

	rescuedRecords = counter("table_rescued_records_total", "Records of a registered table with a field in the rescue column.", "table")
	deadRecords    = counter("table_dead_records_total", "Records of a registered table that went to its dead-letter table.", "table")
)

var (
	targetStates = []string{"live", "recovering", "suspended", "paused", "halted", "standby"}
	roles        = []string{"writer", "standby", "player"}
	drainStates  = []string{"none", "draining", "drained"}
)

func (s *samples) add(status *pb.StatusResponse) {
	s.addDaemon(status.GetDaemon())
	s.addLog(status.GetLog(), status.GetDaemon().GetDrain())
	for _, source := range status.GetSources() {
		s.addSource(source)
	}
	for _, t := range status.GetTargets() {
		s.addTarget(t)
	}
	for _, t := range status.GetTables() {
		s.set(rescuedRecords, float64(t.GetRescued()), t.GetName())
		s.set(deadRecords, float64(t.GetDead()), t.GetName())
	}
}

func (s *samples) addDaemon(d *pb.DaemonStatus) {
	s.set(buildInfo, 1, d.GetVersion())
	s.set(reloadOK, oneIf(d.GetReloadError() == ""))
	s.set(deniedCalls, float64(d.GetDeniedCalls()))
	if expiry := d.GetCertificateExpiryUnixNano(); expiry != 0 {
		s.set(certificateExpiry, float64(expiry/1e9))
	}
	usage := func(name string, used, limit metric, u *pb.Usage) {
		s.set(used, float64(u.GetUsed()))
		s.set(limit, float64(u.GetLimit()))
		s.set(limitReached, float64(u.GetReached()), name)
	}
	usage("connections", connections, maxConnections, d.GetConnections())
	usage("streams", streams, maxStreams, d.GetStreams())
	usage("buffered_bytes", buffered, maxBuffered, d.GetBufferedBytes())
}

func (s *samples) addLog(log *pb.LogStatus, drain string) {
	// Alerts follow a log by its name, since a pod that comes back is another instance.
	name := strings.ToValidUTF8(log.GetName(), "\uFFFD")
	s.set(logUp, oneIf(log.GetName() != "" && log.GetError() == ""))
	if log.GetName() != "" {
		s.setByState(logRole, name, roles, map[string]float64{log.GetRole(): 1})
		s.set(logFirst, float64(log.GetFirst()))
		s.set(logLast, float64(log.GetLast()))
	}
	storage := log.GetStorage()
	if storage == nil {
		return
	}
	s.setByState(logDrain, name, drainStates, map[string]float64{cmp.Or(drain, "none"): 1})
	s.set(logSize, float64(storage.GetBytes()))
	s.set(logMax, float64(storage.GetMaxBytes()))
	s.set(logHeld, float64(storage.GetHeldBytes()))
	s.set(logWritten, float64(storage.GetWrittenBytes()))
	s.set(producers, float64(storage.GetProducers()))
	if storage.SecondsUntilFull != nil {
		s.set(logUntilFull, storage.GetSecondsUntilFull())
	}
	if holds := storage.GetHolds(); len(holds) > 0 {
		s.set(oldestHold, float64(holds[0].GetIndex()))
	}
}

func (s *samples) addTarget(t *pb.TargetStatus) {
	name := strings.ToValidUTF8(t.GetName(), "\uFFFD")
	s.setByState(targetState, name, targetStates, map[string]float64{t.GetState(): 1})
	s.set(targetSent, float64(t.GetSentBytes()), name)
	s.set(targetFailures, float64(t.GetFailures()), name)
	if t.Index != nil {
		s.set(targetIndex, float64(t.GetIndex()), name)
	}
	if t.Pending != nil {
		s.set(targetPending, float64(t.GetPending()), name)
	}
	if t.SecondsUntilTrimmed != nil {
		s.set(targetTrimmed, t.GetSecondsUntilTrimmed(), name)
	}
	if t.PendingAgeSeconds != nil {
		s.set(targetAge, t.GetPendingAgeSeconds(), name)
	}
}
