package listen

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestAClientThatLoopsHidesNoOtherWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		w := newWarnings(slog.New(slog.NewTextHandler(&log, nil)))
		from := func(port int) net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port} }
		for port := range 100 {
			w.warn("disconnected", from(port), errors.New("wrong token"))
		}
		w.warn("refused", from(7), errors.New("no such column"))
		check.Contains(t, log.String(), `client=127.0.0.1:7 error="no such column"`)
		time.Sleep(repeatAfter)
		w.warn("disconnected", from(7), errors.New("wrong token"))
		check.Equal(t, strings.Count(log.String(), "wrong token"), 2)

		for i := range 100 {
			w.warn("flood", nil, fmt.Errorf("cause %d", i))
		}
		check.Equal(t, strings.Count(log.String(), "flood"), 9)
	})
}
