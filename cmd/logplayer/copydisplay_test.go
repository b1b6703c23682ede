package main

import (
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

func TestCopiesAreSummedUpInOneLine(t *testing.T) {
	line := func(state string, tables ...*pb.TableStatus) string {
		return describeCopies([]*pb.SourceStatus{{State: state, Tables: append(tables, &pb.TableStatus{State: "live"})}})
	}
	running := &pb.TableStatus{State: "copying", CopiedRows: 1000, EstimatedRows: 5000, RowsPerSecond: 100}
	check.Equal(t, line("copying", running, &pb.TableStatus{State: "waiting", EstimatedRows: 2000}), "copying 2 of 3 tables: 1,000 rows of about 7,000, 1m0s left")
	check.Equal(t, line("copying", &pb.TableStatus{State: "copying", CopiedRows: 12, RowsPerSecond: 1}), "copying 1 of 2 tables: 12 rows")
	check.Equal(t, line("suspended", running), "")
	check.Equal(t, line("live"), "")
}
