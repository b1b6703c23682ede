package webhook

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"

	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/exam"
)

// Check reads the secrets and connects. It makes no request, since a receiver could take any for an event.
func (t *target) Check(ctx context.Context, e *connector.TargetExam) {
	c, err := newClient(t, exam.Quiet)
	if err != nil {
		e.Failed(err, "Give doctor the files and variables that the daemon has")
		return
	}
	if len(t.secrets) == 0 {
		e.Warn("its requests are not signed", "Unless its receiver can tell them from others' in some other way, give it `secrets`")
	}
	addr, dial := addressOf(&t.url), new(net.Dialer).DialContext
	// Behind a proxy, the receiver can be reached only with a request.
	if proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: &t.url}); proxy != nil {
		addr = addressOf(proxy)
	} else if t.tls.On {
		dial = (&tls.Dialer{Config: c.certificates.Client()}).DialContext
	}
	ctx, cancel := context.WithTimeout(ctx, exam.Timeout)
	defer cancel()
	conn, err := dial(ctx, "tcp", addr)
	if err != nil {
		e.Fault(fmt.Sprintf("cannot connect to %s: %v", addr, err), "Start the receiver, or correct the target's `url` or `tls`")
		return
	}
	_ = conn.Close() // nothing was sent
	e.OK("%s takes connections. Delivery is at least once, and no event was sent to try it", addr)
}
