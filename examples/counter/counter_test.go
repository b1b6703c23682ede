package main

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/logplayer/logplayer/shard/shardtest"
	"github.com/logplayer/logplayer/span"
)

func TestCounterKeepsTheContract(t *testing.T) {
	dir := t.TempDir()
	err := shardtest.Check(t.Context(), shardtest.Options[*counter]{
		Open:  func(context.Context) (*counter, error) { return openCounter(dir) },
		Crash: func(c *counter) error { return c.db.Close() }, // bbolt writes nothing on closing
		Keys:  countedKeys,
		Bad:   span.Put("users", nil, []byte(`"no key"`)),
	})
	if err != nil {
		t.Fatal(err)
	}
}

// countedKeys lists each key as many times as it was counted.
func countedKeys(_ context.Context, c *counter) (keys []string, err error) {
	err = c.db.View(func(tx *bbolt.Tx) error {
		return tx.Bucket(counts).ForEach(func(stored, value []byte) error {
			key := strings.SplitN(string(stored), ":", 3)[2]
			n, err := strconv.Atoi(string(value))
			keys = append(keys, slices.Repeat([]string{key}, n)...)
			return err
		})
	})
	return keys, err
}
