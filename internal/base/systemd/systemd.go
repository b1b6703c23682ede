// Package systemd tells a service manager how a server is doing. Without one, it does nothing.
package systemd

import (
	"context"
	"log/slog"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/logplayer/logplayer/internal/base/retry"
)

// Attend reports that the server is ready, and when ctx ends that it is stopping. In between it
// feeds the watchdog each time that probe returns, so a server that is stuck gets restarted.
func Attend(ctx context.Context, logger *slog.Logger, probe func()) {
	notify := func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			logger.Warn("cannot notify systemd", "error", err)
		}
	}
	notify(daemon.SdNotifyReady)
	defer notify(daemon.SdNotifyStopping)
	limit, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		logger.Warn("cannot feed systemd's watchdog", "error", err)
	}
	for limit > 0 && ctx.Err() == nil {
		probe()
		notify(daemon.SdNotifyWatchdog)
		_ = retry.Sleep(ctx, limit/3, nil) // the loop looks at ctx
	}
	<-ctx.Done()
}
