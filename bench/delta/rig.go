package delta

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/logplayer/logplayer/bench/internal/usage"
	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/row/descriptor"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

const tableName = "records"

// A rig is one turn's daemon and its empty table. All settings are defaults.
type rig struct {
	daemon *proc.Server
	// table is the folder of the Delta table.
	table   string
	schema  uint64
	streams []*client.Producer
}

// withRig gives f a rig with open streams, each on a connection of its own.
func (r *run) withRig(ctx context.Context, s shape, streams int, f func(*rig) error) (err error) {
	dir, err := os.MkdirTemp(r.Dir, "")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	g := &rig{table: filepath.Join(dir, "table")}
	config := fmt.Sprintf("  - {name: lake, url: %q, tables: [%s]}\n", &url.URL{Scheme: "delta", Path: g.table}, tableName)
	g.daemon, err = proc.StartDaemon(ctx, r.LogPlayer, dir, nil, config)
	if err != nil {
		return err
	}
	defer g.daemon.Kill()
	if err := g.register(ctx, s); err != nil {
		return err
	}
	for i := range streams {
		c, err := client.New(g.daemon.Addr, client.Options{})
		if err != nil {
			return err
		}
		defer c.Close()
		if i == 0 {
			g.schema, err = c.BindMessage(ctx, tableName, s.message)
			if err != nil {
				return err
			}
		}
		p, err := c.Producer(ctx, client.ProducerOptions{})
		if err != nil {
			return fmt.Errorf("stream %d: %w", i+1, err)
		}
		g.streams = append(g.streams, p)
	}
	unix.Sync()
	if err := f(g); err != nil {
		return fmt.Errorf("%w\nThe daemon said:\n%s", err, g.daemon.Output())
	}
	return nil
}

func (g *rig) register(ctx context.Context, s shape) error {
	conn, err := grpc.NewClient(g.daemon.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	message := &pb.MessageType{Name: string(s.message.FullName()), Descriptors: descriptor.Files(s.message)}
	_, err = pb.NewLogClient(conn).CreateTable(ctx, &pb.CreateTableRequest{Schema: &pb.Schema{Table: tableName, Message: message}})
	return err
}

// send appends the records in transactions of a size, and returns once they are durable.
func (g *rig) send(ctx context.Context, p *client.Producer, records [][]byte, size int) error {
	mutations := make([]span.Mutation, 0, size)
	for chunk := range slices.Chunk(records, size) {
		mutations = mutations[:0]
		for _, wire := range chunk {
			mutations = append(mutations, g.put(wire))
		}
		if _, err := p.Append(ctx, mutations...); err != nil {
			return err
		}
	}
	_, err := p.Flush(ctx)
	return err
}

func (g *rig) put(wire []byte) span.Mutation {
	return span.Put(tableName, nil, wire).WithSchema(g.schema)
}

// flood gives each stream an equal run of the records, and lasts until the table shows them all.
func (g *rig) flood(ctx context.Context, records [][]byte, size int) (usage.Usage, error) {
	return usage.Processes{Server: g.daemon.Pid()}.During(func() error {
		group, ctx := errgroup.WithContext(ctx)
		each := len(records) / len(g.streams)
		for i, p := range g.streams {
			group.Go(func() error { return g.send(ctx, p, records[i*each:][:each], size) })
		}
		group.Go(func() error { return (&poller{table: g.table}).await(ctx, len(records)) })
		return group.Wait()
	})
}
