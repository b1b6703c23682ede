package logplayer

import (
	"context"
	"iter"
	"log/slog"

	"github.com/logplayer/logplayer/bench/internal/board"
	"github.com/logplayer/logplayer/bench/internal/clock"
	"github.com/logplayer/logplayer/bench/internal/role"
	"github.com/logplayer/logplayer/bench/internal/system"
	"github.com/logplayer/logplayer/internal/deliver/player"
	"github.com/logplayer/logplayer/internal/log/embedded"
	logserver "github.com/logplayer/logplayer/internal/log/server"
	"github.com/logplayer/logplayer/internal/log/txlog"
	"github.com/logplayer/logplayer/internal/net/rpc"
	grpctarget "github.com/logplayer/logplayer/internal/target/grpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
	"github.com/logplayer/logplayer/targetqueue"
	"github.com/logplayer/logplayer/wal"
)

// Timed returns discarding shards with the given costs behind a TimedDaemon with that Window.
func Timed(shards Shards, window int) system.System {
	return system.System{Name: "LogPlayer", Syncs: true, Start: func(ctx context.Context, s *system.Session) error {
		shards.Count = s.Shards
		_, addrs, err := StartShards(ctx, s, shards)
		if err != nil {
			return err
		}
		return connect(ctx, s, role.New(&TimedDaemon{Board: s.Board.Path(), Dir: LogDir(s.Dir), Shards: addrs, Window: window}))
	}}
}

// TimedDaemon is the role of a daemon that notes when each entry reaches the fetcher, which cannot be
// seen from outside. It is the product's log, log server and player, wired as internal/daemon does.
type TimedDaemon struct {
	Board, Dir string
	Shards     []string
	// Window, if set, fixes the bytes in flight, which users cannot.
	Window int
}

func (d *TimedDaemon) Serve(ctx context.Context, listen string) error {
	b, err := board.Open(d.Board)
	if err != nil {
		return err
	}
	service, err := embedded.Open("", wal.Options{Dir: d.Dir})
	if err != nil {
		return err
	}
	var targets []player.Target
	opts := player.Options{Log: timedLog{service, b}, Logger: slog.Default(), Queue: targetqueue.Options{Window: d.Window}}
	for i, addr := range d.Shards {
		selector, err := span.NewSelector(nil, uint32(i), uint32(len(d.Shards)))
		if err != nil {
			return err
		}
		targets = append(targets, player.Target{Name: addr, Store: grpctarget.Store(addr), Selector: selector, Hold: true})
	}
	server := rpc.NewServer(rpc.MaxRequest)
	pb.RegisterLogServer(server, logserver.New(service))
	listeners, err := role.Listen(listen, 1)
	if err != nil {
		return err
	}
	// Both last as long as the process.
	go service.Run(ctx, nil)
	p := player.New(opts)
	if err := p.SetTargets(ctx, targets); err != nil {
		return err
	}
	go p.Run(ctx)
	return rpc.Serve(ctx, server, listeners[0])
}

type timedLog struct {
	txlog.Log
	board *board.Board
}

// Read times the read that follows the log, which is the fetcher's. The log is new and has an entry
// for each transaction, so entry n is transaction n-1.
func (l timedLog) Read(ctx context.Context, after span.Position, to uint64, selectors []span.Selector) iter.Seq2[span.Span, error] {
	spans := l.Log.Read(ctx, after, to, selectors)
	if to != txlog.Follow {
		return spans
	}
	return func(yield func(span.Span, error) bool) {
		for s, err := range spans {
			for now := clock.Now(); l.board.Count(board.Dispatched) < s.To().Index(); {
				l.board.Note(board.Dispatched, now)
			}
			if !yield(s, err) {
				return
			}
		}
	}
}
