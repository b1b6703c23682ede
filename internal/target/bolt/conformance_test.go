package bolt_test

import (
	"context"
	"testing"

	"github.com/logplayer/logplayer/internal/target/bolt"
	"github.com/logplayer/logplayer/shard/shardtest"
	"github.com/logplayer/logplayer/span"
)

func TestPassesTheKit(t *testing.T) {
	dir := t.TempDir()
	err := shardtest.Check(t.Context(), shardtest.Options[*bolt.Store]{
		Open:  func(context.Context) (*bolt.Store, error) { return bolt.Open(dir) },
		Crash: (*bolt.Store).Close, // it writes nothing
		Keys: func(ctx context.Context, store *bolt.Store) (keys []string, err error) {
			err = store.Snapshot(ctx, func(map[string]span.Position) error { return nil }, func(_ string, key, _ []byte) error {
				keys = append(keys, string(key))
				return nil
			})
			return keys, err
		},
		Bad: span.NewMutation(span.OpDelete, "users", nil, []byte(`{"name":"alice"}`)),
	})
	if err != nil {
		t.Fatal(err)
	}
}
