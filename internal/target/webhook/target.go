// Package webhook is the target that posts changes to a URL, as JSON arrays of events. A receiver cannot commit a
// position, so delivery is at least once, in order, with an id on each event that is the same on every try.
package webhook

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/deliver/local"
	"github.com/logplayer/logplayer/internal/net/secure"
)

const (
	defaultBatchEvents = 500
	defaultBatchBytes  = 1 << 20
	maxBatchBytes      = 64 << 20
	defaultTimeout     = 15 * time.Second
	// maxTimeout leaves room for the pause before a try within the 30 s that the player gives a store for a commit.
	maxTimeout = 25 * time.Second
)

// Connector reads https://HOST/PATH and http://HOST/PATH.
func Connector(text string, folder keys.Folder) (connector.Target, keys.Map, error) {
	u, err := url.Parse(text)
	// The parser's own error repeats the URL. An @ after the host is usually the end of a password that has a / or ? in it.
	if err != nil || u.Hostname() == "" || u.User == nil && u.Port() != "" && strings.Contains(u.EscapedPath(), "@") {
		return nil, nil, problem.Errorf("it is not a URL of the form https://HOST/PATH").Fix("Percent-encode any special character in it")
	}
	if strings.Contains(text, "#") {
		return nil, nil, problem.Errorf("what follows a # in a URL is never sent").Fix("Write it as %%23")
	}
	t := &target{login: u.User, batchEvents: defaultBatchEvents, batchBytes: defaultBatchBytes, timeout: defaultTimeout}
	u.User, u.Host, u.Path = nil, strings.ToLower(u.Host), cmp.Or(u.Path, "/")
	t.url, t.tls.On = *u, u.Scheme == "https"
	return t, keys.Map{
		"secrets": keys.List(func(n *yaml.Node) error {
			t.secrets = append(t.secrets, secure.Secret{})
			return folder.Secret(&t.secrets[len(t.secrets)-1])(n)
		}),
		"headers":      func(n *yaml.Node) (err error) { t.headers, err = parseHeaders(n, folder); return err },
		"tls":          folder.ClientTLS(&t.tls),
		"insecure":     keys.Boolean(&t.insecure),
		"batch_events": keys.Count(&t.batchEvents),
		"batch_bytes":  keys.Size(&t.batchBytes, 1<<10, "1MiB"),
		"timeout":      keys.Text(t.parseTimeout),
	}, nil
}

type target struct {
	url      url.URL // its path and query may hold a secret
	login    *url.Userinfo
	secrets  []secure.Secret
	headers  []header
	tls      secure.TLS
	insecure bool

	batchEvents int
	batchBytes  int64
	timeout     time.Duration
}

func (t *target) parseTimeout(text string) (err error) {
	t.timeout, err = time.ParseDuration(text)
	if err != nil || t.timeout <= 0 || t.timeout > maxTimeout {
		return fmt.Errorf("%q is not a time of up to %v, such as 10s", text, maxTimeout)
	}
	return nil
}

func (t *target) String() string {
	if t.url.RequestURI() == "/" {
		return t.url.String()
	}
	return t.url.Scheme + "://" + t.url.Host + "/…"
}

// Places returns a digest of the URL, since the log stores it.
func (t *target) Places() []string {
	digest := sha256.Sum256([]byte(t.url.String()))
	return []string{fmt.Sprintf("webhook-%x", digest[:16])}
}

func (t *target) DeliversAtLeastOnce() {}

func (t *target) Credentials() (string, secure.Credentials) {
	return addressOf(&t.url), secure.Credentials{TLS: t.tls}
}

func addressOf(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
}

func (t *target) Validate() error {
	host := t.url.Hostname()
	isExposed := !t.tls.On && host != "localhost" && !net.ParseIP(host).IsLoopback()
	hasSecret := t.login != nil || t.url.RawQuery != "" || len(t.headers) > 0 || len(t.secrets) > 0
	switch {
	case t.tls.On != (t.url.Scheme == "https"):
		return errors.New("`tls` does not fit the url: https:// always has it, and http:// never")
	case t.batchBytes > maxBatchBytes:
		return fmt.Errorf("batch_bytes is over the limit of %d MiB", maxBatchBytes>>20)
	case isExposed && hasSecret && !t.insecure:
		return problem.Errorf("a login, a query, headers or signatures would travel to %s unencrypted", host).
			Fix("Use https://, or if the network is private, give the target `insecure: true`")
	}
	return nil
}

func (t *target) Advise(error) string {
	return fmt.Sprintf("Start or fix the receiver at %s. It then catches up by itself", t.url.Host)
}

func (t *target) Open(logger *slog.Logger) (connector.Store, error) {
	if err := t.Validate(); err != nil { // a target from a flag has not been through the config's checks
		return nil, err
	}
	c, err := newClient(t, logger)
	if err != nil {
		return nil, err
	}
	return local.Store(&store{client: c, maxEvents: t.batchEvents, maxBytes: int(t.batchBytes)}), nil
}
