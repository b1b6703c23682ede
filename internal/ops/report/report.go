// Package report turns a daemon's status into what an operator is shown. The terminal and the
// status page both draw on it, so they agree on what counts as a problem.
package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/log/writer"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// Status is the object of `status --json` and /status.json, which docs/monitoring.md describes.
// Protobuf's JSON would quote the numbers. A nil pointer is a value that is not known.
type Status struct {
	Time      time.Time  `json:"time"`
	Problems  []Problem  `json:"problems"`
	Log       Log        `json:"log"`
	Sources   []Source   `json:"sources"`
	Targets   []Target   `json:"targets"`
	Producers []Producer `json:"producers"`
	Daemon    Daemon     `json:"daemon"`
	// Tables are the registered ones that have a rescue column or a dead-letter table.
	Tables []RecordCounts `json:"tables"`
	// Undelivered names the parts of the log that none of the daemon's targets takes.
	Undelivered []string `json:"undelivered"`
}

// Log is a pb.LogStatus.
type Log struct {
	Name             string   `json:"name"`
	First            *uint64  `json:"first"`
	Last             *uint64  `json:"last"`
	Error            string   `json:"error"`
	EntriesPerSecond *float64 `json:"entries_per_second"`
	Storage          *Storage `json:"storage"`
	Role             string   `json:"role"`
}

// Storage is a pb.Storage.
type Storage struct {
	Bytes            uint64   `json:"bytes"`
	MaxBytes         uint64   `json:"max_bytes"`
	HeldBytes        uint64   `json:"held_bytes"`
	WrittenBytes     uint64   `json:"written_bytes"`
	BytesPerSecond   float64  `json:"bytes_per_second"`
	SecondsUntilFull *float64 `json:"seconds_until_full"`
	Holds            []Hold   `json:"holds"`
	Producers        uint64   `json:"producers"`
	Advice           string   `json:"advice"`
}

// Hold is a pb.HoldStatus.
type Hold struct {
	Name     string `json:"name"`
	Index    uint64 `json:"index"`
	IsTarget bool   `json:"is_target"`
}

// Target is a pb.TargetStatus.
type Target struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Index is 0 unless Checked, and Lag is then the whole log: the worst that they could be.
	Index               uint64     `json:"index"`
	Lag                 *uint64    `json:"lag"`
	Error               string     `json:"error"`
	Checked             bool       `json:"checked"`
	Pending             *uint64    `json:"pending"`
	PendingAgeSeconds   *float64   `json:"pending_age_seconds"`
	EntriesPerSecond    float64    `json:"entries_per_second"`
	SecondsToCatchUp    *float64   `json:"seconds_to_catch_up"`
	SecondsUntilTrimmed *float64   `json:"seconds_until_trimmed"`
	Advice              string     `json:"advice"`
	LastError           string     `json:"last_error"`
	LastErrorTime       *time.Time `json:"last_error_time"`
	URL                 string     `json:"url"`
	Takes               string     `json:"takes"`
	Hold                bool       `json:"hold"`
	SentBytes           uint64     `json:"sent_bytes"`
	Failures            uint64     `json:"failures"`
	AtLeastOnce         bool       `json:"at_least_once"`

	remedy string
}

// Producer is a pb.ProducerStatus.
type Producer struct {
	Name      string     `json:"name"`
	Number    uint64     `json:"number"`
	Index     uint64     `json:"index"`
	Connected bool       `json:"connected"`
	Used      *time.Time `json:"used"`
	// IsSource means that it is one of Sources, and is shown there.
	IsSource bool `json:"is_source"`
}

// Daemon is a pb.DaemonStatus.
type Daemon struct {
	Version           string     `json:"version"`
	Started           *time.Time `json:"started"`
	ReloadError       string     `json:"reload_error"`
	CertificateExpiry *time.Time `json:"certificate_expiry"`
	Limits            []Limit    `json:"limits"`
	DeniedCalls       uint64     `json:"denied_calls"`
	Drain             string     `json:"drain"`
}

// Limit is a pb.Usage, under its key in the config's `limits`.
type Limit struct {
	Name    string `json:"name"`
	Used    uint64 `json:"used"`
	Limit   uint64 `json:"limit"`
	Reached uint64 `json:"reached"`
}

// New returns the report of a status that was taken now.
func New(response *pb.StatusResponse, now time.Time) Status {
	s := Status{Time: now.UTC(), Log: newLog(response.GetLog()), Daemon: newDaemon(response.GetDaemon())}
	s.Sources = mapSlice(response.GetSources(), newSource)
	s.Targets = mapSlice(response.GetTargets(), s.Log.newTarget)
	s.Producers = mapSlice(response.GetProducers(), func(p *pb.ProducerStatus) Producer {
		isSource := slices.ContainsFunc(s.Sources, func(source Source) bool { return p.GetName() == writer.SourcePrefix+source.Name })
		return Producer{p.GetName(), p.GetNumber(), p.GetIndex(), p.GetConnected(), timeOrNil(p.GetUsedUnixNano()), isSource}
	})
	s.Tables = mapSlice(response.GetTables(), newRecordCounts)
	s.Undelivered = append([]string{}, response.GetUndelivered()...)
	s.Problems = s.problems()
	return s
}

// WithFlags returns the report with flags on each command that it shows, so that they reach its daemon.
func (s Status) WithFlags(flags string) Status {
	add := func(texts ...*string) {
		for _, text := range texts {
			*text = words.WithFlags(*text, flags)
		}
	}
	s.Problems = mapSlice(s.Problems, func(p Problem) Problem { add(&p.Cause, &p.Remedy, &p.Advice); return p })
	s.Targets = mapSlice(s.Targets, func(t Target) Target { add(&t.Error, &t.Advice); return t })
	s.Sources = mapSlice(s.Sources, func(source Source) Source {
		add(&source.Error)
		source.Tables = mapSlice(source.Tables, func(t Table) Table { add(&t.Error); return t })
		return source
	})
	if s.Log.Storage != nil {
		s.Log.Storage = new(*s.Log.Storage)
		add(&s.Log.Storage.Advice)
	}
	return s
}

func newLog(l *pb.LogStatus) Log {
	log := Log{Name: l.GetName(), Error: l.GetError(), Role: l.GetRole()}
	if log.Name != "" {
		log.First, log.Last, log.EntriesPerSecond = new(l.GetFirst()), new(l.GetLast()), new(l.GetEntriesPerSecond())
	}
	if s := l.GetStorage(); s != nil {
		log.Storage = &Storage{
			Bytes: s.GetBytes(), MaxBytes: s.GetMaxBytes(), HeldBytes: s.GetHeldBytes(),
			WrittenBytes: s.GetWrittenBytes(), BytesPerSecond: s.GetBytesPerSecond(), SecondsUntilFull: s.SecondsUntilFull,
			Holds:     mapSlice(s.GetHolds(), func(h *pb.HoldStatus) Hold { return Hold{h.GetName(), h.GetIndex(), h.GetIsTarget()} }),
			Producers: s.GetProducers(), Advice: s.GetAdvice(),
		}
		// Once appends have stopped there is no rate to go by.
		if s.GetHeldBytes() > 0 && s.GetHeldBytes() >= s.GetMaxBytes() {
			log.Storage.SecondsUntilFull = new(0.0)
		}
	}
	return log
}

func (l Log) newTarget(t *pb.TargetStatus) Target {
	target := Target{
		Name: t.GetName(), State: t.GetState(), Error: t.GetError(), Advice: t.GetAdvice(),
		Index: t.GetIndex(), Checked: t.Index != nil, Pending: t.Pending, PendingAgeSeconds: t.PendingAgeSeconds,
		EntriesPerSecond: t.GetEntriesPerSecond(), SecondsToCatchUp: t.SecondsToCatchUp, SecondsUntilTrimmed: t.SecondsUntilTrimmed,
		LastError: t.GetLastError(), remedy: t.GetRemedy(), LastErrorTime: timeOrNil(t.GetLastErrorUnixNano()),
		URL: t.GetUrl(), Takes: describeSelector(t.GetSelector()), Hold: t.GetHold(),
		SentBytes: t.GetSentBytes(), Failures: t.GetFailures(), AtLeastOnce: t.GetAtLeastOnce(),
	}
	if l.Last != nil {
		target.Lag = new(*l.Last - min(target.Index, *l.Last))
	}
	return target
}

func newDaemon(d *pb.DaemonStatus) Daemon {
	limit := func(name string, u *pb.Usage) Limit { return Limit{name, u.GetUsed(), u.GetLimit(), u.GetReached()} }
	return Daemon{
		Version: d.GetVersion(), Started: timeOrNil(d.GetStartedUnixNano()), ReloadError: d.GetReloadError(),
		CertificateExpiry: timeOrNil(d.GetCertificateExpiryUnixNano()), DeniedCalls: d.GetDeniedCalls(), Drain: d.GetDrain(),
		Limits: []Limit{limit("connections", d.GetConnections()), limit("streams", d.GetStreams()), limit("buffered_bytes", d.GetBufferedBytes())},
	}
}

func describeSelector(s *pb.Selector) string {
	tables := "all tables"
	if len(s.GetTables()) > 0 {
		tables = strings.Join(s.GetTables(), ", ")
	}
	if s.GetPartitions() == 0 {
		return tables
	}
	return fmt.Sprintf("partition %d/%d of %s", s.GetPartition(), s.GetPartitions(), tables)
}

func timeOrNil(unixNano int64) *time.Time {
	if unixNano == 0 {
		return nil
	}
	return new(time.Unix(0, unixNano).UTC())
}

// mapSlice converts each element. It never returns nil, which JSON would show as null, meaning unknown.
func mapSlice[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i, f := range from {
		to[i] = convert(f)
	}
	return to
}
