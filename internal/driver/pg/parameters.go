package pg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// unsupported are libpq's parameters that cannot be honoured, each with the values that ask for nothing.
var unsupported = map[string][]string{
	"gssencmode": {"disable", "prefer"}, "gssdelegation": {"0"}, "gsslib": nil, "load_balance_hosts": {"disable"},
	"sslcompression": {"0"}, "sslcrl": nil, "sslcrldir": nil, "sslkeylogfile": nil, "requiressl": {"0"}, "requirepeer": nil,
	"ssl_min_protocol_version": {"TLSv1", "TLSv1.1", "TLSv1.2"}, "ssl_max_protocol_version": {"TLSv1.3"},
	"replication": nil, "scram_client_key": nil, "scram_server_key": nil,
	"oauth_issuer": nil, "oauth_client_id": nil, "oauth_client_secret": nil, "oauth_scope": nil,
}

// takeClientParameters acts on the parameters that libpq keeps to itself and pgx does not know. pgx
// would send them to the server, which refuses them.
func takeClientParameters(config *pgconn.Config) error {
	take := func(name string) string {
		value := config.RuntimeParams[name]
		delete(config.RuntimeParams, name)
		return value
	}
	for name, harmless := range unsupported {
		if value := take(name); value != "" && !slices.Contains(harmless, value) {
			return problem.Errorf("LogPlayer cannot do what its parameter %s asks", name).Fix("Leave that out")
		}
	}
	config.RuntimeParams["application_name"] = cmp.Or(take("application_name"), take("fallback_application_name"), "logplayer")

	// These defaults notice a dead peer in 11 s. A connection that does not answer is cut off by those
	// probes and by the callers' own time limits, so tcp_user_timeout has nothing to add.
	numbers := map[string]int{"keepalives": 1, "keepalives_idle": 5, "keepalives_interval": 2, "keepalives_count": 3, "tcp_user_timeout": 0}
	for name := range numbers {
		if value := take(name); value != "" {
			n, err := strconv.ParseUint(value, 10, 31)
			if err != nil {
				return fmt.Errorf("its parameter %s must be a whole number", name)
			}
			numbers[name] = int(n)
		}
	}
	dialer := &net.Dialer{KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable: numbers["keepalives"] != 0, Count: numbers["keepalives_count"],
		Idle: time.Duration(numbers["keepalives_idle"]) * time.Second, Interval: time.Duration(numbers["keepalives_interval"]) * time.Second,
	}}
	config.DialFunc = dialer.DialContext

	if addresses := take("hostaddr"); addresses != "" {
		return useAddresses(config, strings.Split(addresses, ","))
	}
	return nil
}

// useAddresses connects to each host at its address, and keeps its name for TLS.
func useAddresses(config *pgconn.Config, addresses []string) error {
	tries := []pgconn.FallbackConfig{{Host: config.Host, Port: config.Port}}
	for _, other := range config.Fallbacks {
		tries = append(tries, pgconn.FallbackConfig{Host: other.Host, Port: other.Port})
	}
	tries = slices.Compact(tries)
	if len(tries) != len(addresses) || strings.HasPrefix(config.Host, "/") {
		return problem.Errorf("its parameter hostaddr needs one address for each host name").
			Fix("Without a name, put the address in its place")
	}
	byHost := map[string][]string{}
	for i, address := range addresses {
		if _, err := netip.ParseAddr(address); err != nil {
			return errors.New("its parameter hostaddr must be a list of numeric addresses")
		}
		byHost[tries[i].Host] = []string{address}
	}
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) { return byHost[host], nil }
	return nil
}
