package connector

import (
	"fmt"
	"strings"

	"github.com/logplayer/logplayer/span"
)

// SeedingID stands for the log in the position of a store that a reseed is filling.
const SeedingID = 0x5eed5eed5eed5eed

// IsReseed reports whether a span is of a reseed from a source, for which an operator has agreed to
// lose the rows that are there.
func IsReseed(s span.Span) bool { return s.To().LogID() == SeedingID }

// ForeignRows is the cause for rejecting a truncate that would remove rows which its log did not write.
// Every copy of a source's table starts with a truncate.
type ForeignRows struct {
	// Logs wrote those rows. With none, they were there before LogPlayer wrote to the table.
	Logs []string
}

func (e ForeignRows) Error() string {
	if len(e.Logs) == 0 {
		return "it has rows that LogPlayer did not write, and a copy or truncate would remove them"
	}
	return fmt.Sprintf("it has rows from the log %s, and a copy or truncate would remove them", strings.Join(e.Logs, " and the log "))
}

// Remedy is shown in place of the advice to skip the entry.
func (ForeignRows) Remedy(target string) string {
	return "To keep them, move them out of that table, or give the target another store. " +
		"To replace them with the source's rows: logplayer target reseed " + target
}

// NoRowToMerge is why a store rejects a partial put of a row that it lacks.
const NoRowToMerge = "an update leaves out a large value that did not change, and the row that has it is not here. " +
	"If rows move between shards, give the source's table REPLICA IDENTITY FULL. Then reseed the target"
