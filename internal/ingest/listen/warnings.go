package listen

import (
	"log/slog"
	"maps"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/net/rpc"
)

// repeatAfter is how long a warning is not logged again for the same host.
const repeatAfter = 10 * time.Second

// warnings keeps clients from flooding the daemon's log. For many clients that log is the only place that shows a cause,
// so one that repeats its mistake must not use up the lines of the others.
type warnings struct {
	logger *slog.Logger
	lines  *rate.Limiter

	mu     sync.Mutex
	logged map[warning]time.Time
}

type warning struct{ message, host, cause string }

func newWarnings(logger *slog.Logger) *warnings {
	return &warnings{logger: logger, lines: rate.NewLimiter(1, 10), logged: map[warning]time.Time{}}
}

// warn logs a message about a client, or about none if that is nil.
func (w *warnings) warn(message string, client net.Addr, cause error) {
	var details []any
	this := warning{message: message, cause: words.Error(rpc.Plain(cause))}
	if client != nil {
		details = []any{"client", client.String()}
		this.host, _, _ = net.SplitHostPort(client.String()) // which is TCP's
	}
	if w.allow(this) {
		w.logger.Warn(message, append(details, "error", this.cause)...)
	}
}

func (w *warnings) allow(this warning) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.logged, func(_ warning, at time.Time) bool { return time.Since(at) >= repeatAfter })
	if _, isRepeat := w.logged[this]; isRepeat || !w.lines.Allow() {
		return false
	}
	w.logged[this] = time.Now()
	return true
}
