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
	return report.New(response, time.Now()).WithFlags(connectionFlags(p.daemon.cmd)), err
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

// watch shows the status until a signal ends it. It fails only if the first request does, so that it does not wait for
// ever with a wrong address or token.
func (p *statusPrinter) watch(ctx context.Context, conn *grpc.ClientConn) error {
	show := p.appendFrame
	if isTerminal(os.Stdout) && !p.asJSON {
		show = p.redraw
	}
	ticker := time.NewTicker(p.interval)
	defer ticker.Stop()
	for answered := false; ; answered = true {
		status, statusErr := p.get(ctx, conn)
		switch {
		case ctx.Err() != nil:
			return nil // a signal is how watching ends
		case statusErr != nil && !answered:
			return statusErr
		}
		if err := show(status, statusErr); err != nil {
			return err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// appendFrame also writes while the daemon is unreachable , so that the last frame is never a stale one.
func (p *statusPrinter) appendFrame(status report.Status, statusErr error) error {
	switch {
	case p.asJSON && statusErr != nil:
		return printJSON(map[string]any{"time": status.Time, "error": statusErr.Error(), "problems": []report.Problem{unreachableProblem(statusErr)}})
	case p.asJSON:
		return printJSON(status)
	}
	_, err := fmt.Println(p.frame(status, statusErr, screen{}))
	return err
}

// redraw writes over the last frame, since clearing the screen first would flicker.
func (p *statusPrinter) redraw(status report.Status, statusErr error) error {
	const home, clearLine, clearBelow, wrapOff, wrapOn = "\x1b[H", "\x1b[K", "\x1b[J", "\x1b[?7l", "\x1b[?7h"
	lines := strings.Split(p.frame(status, statusErr, stdoutScreen()), "\n")
	if _, height, err := term.GetSize(int(os.Stdout.Fd())); err == nil && height > 2 && len(lines) > height {
		lines = append(lines[:height-2], "… "+words.Count(len(lines)-height+1, "more line"), "")
	}
	_, err := os.Stdout.WriteString(home + wrapOff + clearLine + strings.Join(lines, "\n"+clearLine) + clearBelow + wrapOn)
	return err
}

func (p *statusPrinter) frame(status report.Status, statusErr error, s screen) string {
	heading := fmt.Sprintf("%s  %v\n", status.Time.Local().Format(time.DateTime), p.daemon)
	if statusErr != nil {
		return heading + problemText(unreachableProblem(statusErr), s)
	}
	return heading + statusText(status, p.all, s)
}

func unreachableProblem(err error) report.Problem {
	return report.Problem{Critical: true, Summary: "no status, still asking", Cause: err.Error()}
}
