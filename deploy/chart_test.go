//go:build conda

package deploy

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestChartRefuses(t *testing.T) {
	const open = "would be open to the whole cluster"
	_, err := helmTemplate("--set=image.repository=registry.example/logplayer,image.tag=1.0.0")
	check.Error(t, err, open, "insecure: true")

	for _, c := range []struct{ profile, set, want string }{
		{"tokens", "tls.secretName=", open},
		{"certificates", "tls.clientCASecretName=,serviceMonitor.enabled=false", open},
		{"insecure", "tls.clientCASecretName=authority,serviceMonitor.enabled=false", "needs tls.secretName"},
		{"insecure", "image.repository=", "No image is published"},
		{"insecure", "image.tag=", "No image is published"},
		{"insecure", "insecure=no", "want boolean"},
		{"insecure", "replicas=2", "they need log.url"},
		{"insecure", "replica=2", "'replica' not allowed"},
		{"kafka", "log.sasl.mechanism=gssapi", "/log/sasl/mechanism"},
		{"kafka", "log.sasl.password=secret", "want object"},
		{"kafka", "log.sasl.password.env=PASSWORD", "/log/sasl/password"},
		{"kafka", "log.sasl.password.file=/secrets/kafka/password", "Add kafka to secrets"},
		{"insecure", "targets[0].url=bolt://./copy", "not on the volume"},
		{"insecure", "targets[0].url=bolt:///data/../tmp", "not on the volume"},
		{"insecure", "targets[0].name=kv", `Two targets are named "kv"`},
		{"insecure", "targets[1].token=0123456789abcdef", "want object"},
		{"insecure", "log.retain=7d", "/log/retain"},
		{"tokens", "secrets={other}", "Add kv to secrets"},
		{"tokens", "tokens[0].name=prometheus", `Two tokens are named "prometheus"`},
		{"tokens", "tokens[0].rights={write}", "/tokens/0/rights"},
		{"tokens", "tokens[1].rights={append}", "Set serviceMonitor.token"},
		{"tokens", "serviceMonitor.token=", "Set serviceMonitor.token"},
		{"tokens", "tls.clientCASecretName=authority", "cert and keySecret"},
	} {
		t.Run(c.set, func(t *testing.T) {
			_, err := helmTemplate(values(c.profile), "--set="+c.set)
			check.Error(t, err, c.want)
		})
	}
}

func TestChartNamesAServiceAccount(t *testing.T) {
	account := func(args ...string) any {
		objects := byKind(t, check.Must(helmTemplate(append(args, values("insecure"))...)))
		return objects["StatefulSet"].at("spec/template/spec/serviceAccountName")
	}
	check.Equal(t, account(), nil)
	check.Equal(t, account("--set=serviceAccountName=lake-writer"), any("lake-writer"))
}

func TestDaemonRunsFromTheChart(t *testing.T) {
	s := newSecrets(t)
	shardFlags := map[string][]string{
		"tokens": {"--tls-cert", s.path("kv/tls.crt"), "--tls-key", s.path("kv/tls.key"), "--token-file", s.path("kv/token")},
	}
	for _, profile := range profiles {
		t.Run(profile, func(t *testing.T) {
			objects := byKind(t, check.Must(helmTemplate(values(profile))))
			p, service := newPod(t, objects, s), objects["Service"]
			check.Equal(t, p.given.MayBeExposed(), true)
			check.Equal(t, p.given.Insecure, profile == "insecure")
			labels := objects["StatefulSet"].object("spec/template/metadata/labels")
			check.Equal(t, service.object("spec/selector"), labels)
			through := func(port string) string { return p.addr(service.named("spec/ports", port).text("targetPort")) }
			check.Equal(t, through("grpc"), p.grpc)
			env := append([]string{"LOGPLAYER_ADDR=" + p.grpc}, s.client(profile)...)

			p.start(t) // while the target kv is down
			succeed(t, withInput(transaction, command(env, binary, "append")))
			check.OK(t, p.probe(p.container.object("readinessProbe")))

			monitor := objects["ServiceMonitor"]
			check.Equal(t, selects(monitor, service), true)
			endpoint := list[object](monitor, "spec/endpoints")[0]
			url := endpoint.text("scheme") + "://" + through(endpoint.text("port")) + endpoint.text("path")
			check.Contains(t, scrape(t, url, endpoint, s), "logplayer_log_last_index 1\n")

			if profile != "insecure" {
				_, err := get(url, &tls.Config{InsecureSkipVerify: true}, "")
				check.Error(t, err, "the server needs a")
				_, err = output(command(s.client(profile)[:1], binary, "status", "--addr", p.grpc))
				check.Error(t, err, "exit status 1")
			}

			p.stop(t)
			p.start(t)
			start(t, command(nil, append([]string{binary, "shard", "--data", t.TempDir(), "--listen", p.kv}, shardFlags[profile]...)...))
			succeed(t, command(env, binary, "wait", "--index", "1", "--timeout", patience.String()))
			check.Contains(t, succeed(t, command(env, binary, "dump", "--target", "copy")), "alice")
		})
	}
}

// scrape uses what an endpoint of a ServiceMonitor gives Prometheus.
func scrape(t *testing.T, url string, endpoint object, s secrets) string {
	secure, token := &tls.Config{ServerName: endpoint.text("tlsConfig/serverName"), RootCAs: x509.NewCertPool()}, ""
	if ca := endpoint.object("tlsConfig/ca/secret"); ca != nil {
		secure.RootCAs.AppendCertsFromPEM([]byte(read(s.selected(ca))))
	}
	if cert := endpoint.object("tlsConfig/cert/secret"); cert != nil {
		secure.Certificates = []tls.Certificate{check.Must(tls.LoadX509KeyPair(s.selected(cert), s.selected(endpoint.object("tlsConfig/keySecret"))))}
	}
	if credentials := endpoint.object("authorization/credentials"); credentials != nil {
		token = read(s.selected(credentials))
	}
	metrics, err := get(url, secure, token)
	check.OK(t, err)
	return metrics
}

func TestDaemonRunsAsASidecar(t *testing.T) {
	objects := byKind(t, read("kubernetes/sidecar.yaml"))
	p := newPod(t, objects, "")
	check.Equal(t, p.container.text("restartPolicy"), "Always")
	check.Equal(t, strings.HasPrefix(p.given.Listen, "127.0.0.1:") && strings.HasPrefix(p.given.HTTP, "127.0.0.1:"), true)
	addr := objects["StatefulSet"].named("spec/template/spec/containers", "shop").named("env", "LOGPLAYER_ADDR").text("value")
	check.Equal(t, addr, p.given.Listen)

	p.start(t) // while the target kv is down
	succeed(t, withInput(transaction, command(nil, binary, "append", "--addr", p.grpc)))
	check.OK(t, p.probe(p.container.object("livenessProbe")))
	p.stop(t)
	check.Error(t, p.probe(p.container.object("livenessProbe")), "exit status 1")
}
