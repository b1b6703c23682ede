package mysql

import (
	"context"
	"log/slog"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/deliver/local"
	"github.com/logplayer/logplayer/internal/driver/mysql"
	"github.com/logplayer/logplayer/span"
)

// Connector reads mysql://USER@HOST/DATABASE as a target.
func Connector(url string, folder keys.Folder) (connector.Target, keys.Map, error) {
	parsed, err := mysql.ParseURL(url, folder.Resolve)
	return target{parsed}, keys.Map{}, err
}

type target struct{ mysql.URL }

func (t target) Open(*slog.Logger) (connector.Store, error) { return local.Store(Open(t.URL)), nil }

func (target) Abilities(context.Context) (span.Abilities, error) { return new(Store).Abilities(), nil }

func (t target) View(ctx context.Context, log string, schemas []span.Schema) (connector.View, error) {
	return OpenView(ctx, t.URL, log, schemas)
}
