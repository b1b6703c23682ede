package metrics

import (
	"github.com/jackc/pglogrepl"

	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// Tables are counted and not named, so a source has as many series with 1,000 as with one.
var (
	sourceState      = gauge("source_state", "1 for the state that the source is in, and 0 for the others.", "source", "state")
	sourceLSN        = gauge("source_lsn_bytes", "Place in PostgreSQL's WAL before which the log has every transaction.", "source")
	sourceLag        = gauge("source_lag_bytes", "WAL or binlog that the server has written since the source's position.", "source")
	sourceLagRecords = gauge("source_lag_records", "Offsets that a Kafka topic has gained since the source's position.", "source")
	sourceAtRisk     = gauge("source_at_risk", "1 while the source warns that its server may drop what the log lacks.", "source")
	sourceTables     = gauge("source_tables", "Tables of the source that are in the state.", "source", "state")
	sourceCopied     = gauge("source_copied_rows", "Rows so far of the tables that are being copied, or 0.", "source")
	sourceEstimated  = gauge("source_estimated_rows", "The planner's estimate for the tables that are being copied, or 0.", "source")
)

var (
	sourceStates = []string{"live", "copying", "suspended", "halted", "dropped"}
	tableStates  = []string{"live", "waiting", "copying", "repairing", "refused", "diverged", "incomplete", "stopped"}
)

func (s *samples) addSource(source *pb.SourceStatus) {
	name := source.GetName()
	s.setByState(sourceState, name, sourceStates, map[string]float64{source.GetState(): 1})
	if lsn, err := pglogrepl.ParseLSN(source.GetLsn()); err == nil {
		s.set(sourceLSN, float64(lsn), name)
	}
	if source.LagBytes != nil {
		s.set(sourceLag, float64(source.GetLagBytes()), name)
	}
	if source.LagRecords != nil {
		s.set(sourceLagRecords, float64(source.GetLagRecords()), name)
	}
	if source.GetPosition() != "" {
		s.set(sourceAtRisk, float64(min(len(source.GetWarning()), 1)), name)
	}
	tables := map[string]float64{}
	var copied, estimated uint64
	for _, t := range source.GetTables() {
		tables[t.GetState()]++
		copied, estimated = copied+t.GetCopiedRows(), estimated+t.GetEstimatedRows()
	}
	s.setByState(sourceTables, name, tableStates, tables)
	s.set(sourceCopied, float64(copied), name)
	s.set(sourceEstimated, float64(estimated), name)
}
