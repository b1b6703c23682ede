package mysql

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
)

func (s *Source) Check(ctx context.Context, e *connector.SourceExam) {
	quick, cancel := context.WithTimeout(ctx, exam.Timeout)
	defer cancel()
	c, err := s.connect(quick, "")
	if err != nil {
		e.Failed(err, "Check the URL, and that the server runs")
		return
	}
	defer c.Close()
	needs, err := s.allNeeds(ctx, c)
	if err := cmp.Or(err, s.problemOf(needs)); err != nil {
		e.Failed(err, "Then run this again")
		return
	}
	e.OK("%v is of version %s, and its binlog has whole rows", s, c.GetServerVersion())
	if err := cmp.Or(checkBinlog(ctx, c, e), s.checkTables(ctx, c, e)); err != nil {
		e.Failed(err, "Run this again")
	}
}

// checkBinlog warns of what works until the server fails, or the daemon is down for long.
func checkBinlog(ctx context.Context, c *server, e *connector.SourceExam) error {
	values, err := c.variables(ctx, "sync_binlog", "gtid_mode")
	if err != nil {
		return err
	}
	if values["sync_binlog"] != "1" {
		e.Warn("sync_binlog is "+values["sync_binlog"]+", so a power cut may take transactions from its binlog. The source must then start over", "Set sync_binlog to 1")
	}
	if !c.IsMariaDB && values["gtid_mode"] != "ON" {
		e.Warn("gtid_mode is "+values["gtid_mode"]+", so the source must start over after a failover", "Set gtid_mode to ON")
	}
	retention, err := c.retention(ctx)
	if retention != 0 && retention < 24*time.Hour {
		e.Warn(fmt.Sprintf("the server purges its binlog after %v, and the source must start over after a longer outage", retention), "Raise binlog_expire_logs_seconds")
	}
	return err
}

// retention returns how long the server keeps a file of its binlog, or 0 for no limit.
func (c *server) retention(ctx context.Context) (time.Duration, error) {
	values, err := c.variables(ctx, "binlog_expire_logs_seconds", "expire_logs_days", "binlog_expire_logs_auto_purge")
	if values["binlog_expire_logs_auto_purge"] == "OFF" {
		return 0, err
	}
	seconds, _ := strconv.ParseFloat(values["binlog_expire_logs_seconds"], 64) // a server has at least one of the two
	days, _ := strconv.ParseFloat(values["expire_logs_days"], 64)
	return time.Duration(cmp.Or(seconds, days*24*60*60)) * time.Second, err
}

func (s *Source) checkTables(ctx context.Context, c *server, e *connector.SourceExam) error {
	found, err := s.find(ctx, c, e.Tables)
	if err != nil {
		return err
	}
	survey, fit := connector.Survey{}, 0
	for _, name := range slices.Sorted(maps.Keys(found.tables)) {
		v := s.judge(found, name, e.Tables[name], secrets{})
		survey[name] = v.TableSurvey
		if v.Problem == nil {
			fit++
		} else {
			e.Failed(fmt.Errorf("table %s: %w", name, v.Problem), "Or leave it out of `tables`")
		}
	}
	e.OK("it has %s to follow", words.Count(fit, "table"))
	e.Surveyed(survey)
	return nil
}
