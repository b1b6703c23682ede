package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/logplayer/logplayer/client"
	grpctarget "github.com/logplayer/logplayer/internal/target/grpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/span"
)

const (
	table          = "accounts"
	accounts       = 300
	openingBalance = 1000
)

// A bank moves money with adds, so a transfer that is lost or repeated shows in the balances.
type bank struct {
	producer  *client.Producer
	ledger    map[string]int64
	transfers int
}

func account(i int) string { return fmt.Sprintf("account-%03d", i) }

func (b *bank) open(ctx context.Context) error {
	b.ledger = map[string]int64{}
	var deposits []span.Mutation
	for i := range accounts {
		b.ledger[account(i)] = openingBalance
		deposits = append(deposits, span.Add(table, []byte(account(i)), openingBalance))
	}
	_, err := b.producer.Append(ctx, deposits...)
	return err
}

func (b *bank) transfer(ctx context.Context) error {
	from, to, amount := account(rand.N(accounts)), account(rand.N(accounts)), 1+rand.Int64N(100)
	if _, err := b.producer.Append(ctx, span.Add(table, []byte(from), -amount), span.Add(table, []byte(to), amount)); err != nil {
		return err
	}
	b.ledger[from] -= amount
	b.ledger[to] += amount
	b.transfers++
	return nil
}

// balances reads every record of the shards.
func balances(ctx context.Context, shards []string) (records []*pb.Record, err error) {
	for _, addr := range shards {
		conn, err := grpctarget.Store(addr).Connect()
		if err != nil {
			return nil, err
		}
		err = conn.Snapshot(ctx, func(part *pb.SnapshotResponse) error {
			records = append(records, part.GetRecords()...)
			return nil
		})
		_ = conn.Close() // it was only read
		if err != nil {
			return nil, err
		}
	}
	return records, nil
}

// audit fails unless the records are the ledger's accounts, each once, with the ledger's balances.
func audit(ledger map[string]int64, records []*pb.Record) error {
	seen := map[string]bool{}
	for _, r := range records {
		name := string(r.GetKey())
		balance, known := ledger[name]
		switch {
		case !known || seen[name]:
			return fmt.Errorf("mismatch: the shards have a record too many for %q", name)
		case string(r.GetValue()) != strconv.FormatInt(balance, 10):
			return fmt.Errorf("mismatch: %s has %q on its shard and %d in the ledger", name, r.GetValue(), balance)
		}
		seen[name] = true
	}
	if len(seen) != len(ledger) {
		return fmt.Errorf("mismatch: the shards have %d of %d accounts", len(seen), len(ledger))
	}
	return nil
}
