package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/ops/report"
)

type statusPrinter struct {
	daemon   *address
	asJSON   bool
	all      bool
	interval time.Duration
}

func statusCommand() *cobra.Command {
	var p statusPrinter
	var watch, check bool
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show what is wrong, the log, and the state of each source and target",
		Example: "  logplayer status --watch\n  logplayer status --json | jq .problems",
		Args:    cobra.NoArgs,
	}
	p.daemon = daemonFlag(cmd)
	cmd.Flags().BoolVar(&p.asJSON, "json", false, "print one JSON object, or with --watch one a line")
	cmd.Flags().BoolVar(&p.all, "all", false, "do not shorten long lists, and list the sources' tables")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep showing it, through restarts of the daemon")
	cmd.Flags().BoolVar(&check, "check", false, "exit 1 while there is a critical problem")
	cmd.MarkFlagsMutuallyExclusive("check", "watch")
	cmd.Flags().DurationVar(&p.interval, "interval", time.Second, "how often --watch asks")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case cmd.Flag("interval").Changed && !watch:
			return usagef("--interval needs --watch")
		case p.interval < 100*time.Millisecond:
			return usagef("--interval must be at least 100ms")
		}
		return p.daemon.withConn(func(conn *grpc.ClientConn) error {
			if watch {
				return p.watch(cmd.Context(), conn)
			}
			status, err := p.get(cmd.Context(), conn)
			if err != nil {
				return err
			}
			if err := p.print(status); err != nil || !check || len(status.Critical()) == 0 {
				return err
			}
			return fmt.Errorf("found %s", words.Count(len(status.Critical()), "critical problem"))
		})
	}
	return cmd
}

func (p *statusPrinter) get(ctx context.Context, conn *grpc.ClientConn) (report.Status, error) {
	response, err := getStatus(ctx, conn, p.daemon)
	return report.New(response, time.Now()).WithFlags(reachFlags(p.daemon.cmd)), err
}

func (p *statusPrinter) print(status report.Status) error {
	if p.asJSON {
		return printJSON(status)
	}
	_, err := os.Stdout.WriteString(statusText(status, p.all, stdoutScreen()))
	return err
}

// printJSON escapes what JSON allows and a terminal would obey, such as U+009B.
func printJSON(value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Println(printableJSON(string(text)))
	}
	return err
}

// watch fails only if it has never had an answer, so that a wrong address or token is not waited on.
func (p *statusPrinter) watch(ctx context.Context, conn *grpc.ClientConn) error {
	show := p.appendFrame
	if isTerminal(os.Stdout) && !p.asJSON {
		show = p.redraw
	}
	ticker := time.NewTicker(p.interval)
	defer ticker.Stop()
	for answered := false; ; answered = true {
		status, away := p.get(ctx, conn)
		switch {
		case ctx.Err() != nil:
			return nil // a signal is how watching ends
		case away != nil && !answered:
			return away
		}
		if err := show(status, away); err != nil {
			return err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// appendFrame also writes while the daemon is away, so that the last frame is never a stale one.
func (p *statusPrinter) appendFrame(status report.Status, away error) error {
	switch {
	case p.asJSON && away != nil:
		return printJSON(map[string]any{"time": status.Time, "error": away.Error(), "problems": []report.Problem{awayProblem(away)}})
	case p.asJSON:
		return printJSON(status)
	}
	_, err := fmt.Println(p.frame(status, away, screen{}))
	return err
}

// redraw writes over the last frame, since clearing the screen first would flicker.
func (p *statusPrinter) redraw(status report.Status, away error) error {
	const home, clearLine, clearBelow, wrapOff, wrapOn = "\x1b[H", "\x1b[K", "\x1b[J", "\x1b[?7l", "\x1b[?7h"
	lines := strings.Split(p.frame(status, away, stdoutScreen()), "\n")
	if _, height, err := term.GetSize(int(os.Stdout.Fd())); err == nil && height > 2 && len(lines) > height {
		lines = append(lines[:height-2], "… "+words.Count(len(lines)-height+1, "more line"), "")
	}
	_, err := os.Stdout.WriteString(home + wrapOff + clearLine + strings.Join(lines, "\n"+clearLine) + clearBelow + wrapOn)
	return err
}

func (p *statusPrinter) frame(status report.Status, away error, s screen) string {
	heading := fmt.Sprintf("%s  %v\n", status.Time.Local().Format(time.DateTime), p.daemon)
	if away != nil {
		return heading + problemText(awayProblem(away), s)
	}
	return heading + statusText(status, p.all, s)
}

func awayProblem(err error) report.Problem {
	return report.Problem{Critical: true, Summary: "no status, still asking", Cause: err.Error()}
}
