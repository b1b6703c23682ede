//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
)

// TestSecurityPage sets up as docs/security.md says, with OpenSSL's certificates and curl as a client.
func TestSecurityPage(t *testing.T) {
	s := newSite(t)
	blocks := fenced.FindAllStringSubmatch(string(check.Must(os.ReadFile("../docs/security.md"))), -1)
	check.Equal(t, len(blocks), 4)
	s.must("set -e\n" + blocks[0][2])
	check.OK(t, os.WriteFile(s.root+"/logplayer.yaml", []byte(s.path(blocks[2][2])), 0o600))
	serve := func(name, command string) *proc.Server {
		server := proc.New("sh", "-c", fmt.Sprintf(`cd %s && exec bin/%s "$@"`, s.root, strings.TrimSpace(s.path(command))), "sh")
		server.Addr = s.services[name].Addr
		t.Cleanup(server.Kill)
		check.OK(t, server.Start(t.Context()))
		return server
	}
	shard, daemon := serve("kv-0", blocks[1][2]), serve("logplayer", "logplayer serve --config logplayer.yaml --http 127.0.0.1:0")
	check.Contains(t, s.must("set -e\n"+blocks[3][2]), "1 key equal")

	const certified = " --tls-ca ca.crt --tls-cert ops.crt --tls-key ops.key"
	curl := "curl -sS --noproxy '*' -w ' %{http_code}' --cacert ca.crt https://" + regexp.MustCompile(`http=(\S+)`).FindStringSubmatch(daemon.Output())[1]
	curlAs := func(path, header string) string { return curl + path + " --cert ops.crt --key ops.key " + header }
	for command, want := range map[string]string{
		"logplayer status":                                                            "this end must use TLS too",
		"logplayer status --tls":                                                      "signed by unknown authority",
		"logplayer status --tls-ca ca.crt":                                            "it needs a client certificate",
		"logplayer status" + certified:                                                "needs a token",
		"logplayer status --token-file player.token" + certified:                      "does not know the token",
		"logplayer read --token-file app.token" + certified:                           `needs the right read, and the token "app" has only append`,
		"logplayer target pause kv --token-file app.token" + certified:                "needs the right admin",
		"logplayer append --token-file ops.token </dev/null" + certified:              "needs the right append",
		"logplayer get t k --shard 127.0.0.1:7700 --token-file ops.token" + certified: "does not know the token",
		"logplayer dump --shard 127.0.0.1:7700 --token-file player.token" + certified: `{"table":"t","key":"k","value":1}`,
		"LOGPLAYER_TOKEN=$(cat ops.token) logplayer target pause kv" + certified:      "is paused",
		curl + "/readyz": "ok\n 200",
		curl + `/metrics -H "Authorization: Bearer $(cat ops.token)"`: "needs a client certificate, and was given none\n 403",
		curlAs("/metrics", ""):                                            " 401",
		curlAs("/status.json", ""):                                        " 401",
		curlAs("/", `-H "Authorization: Bearer $(cat app.token)"`):        " 403",
		curlAs("/metrics", `-H "Authorization: Bearer $(cat ops.token)"`): "logplayer_target_state",
		curlAs("/", `-u "anyone:$(cat ops.token)"`):                       " 200",
	} {
		output, _ := s.run(command)
		check.Contains(t, command+"\n"+output, want)
	}

	shown := s.must("logplayer target audit --token-file ops.token" + certified)
	check.Contains(t, shown, `"caller":"ops"`)
	shown += daemon.Output() + shard.Output() + s.must("logplayer status --json --token-file ops.token"+certified)
	for token := range strings.FieldsSeq(s.must("cat *.token")) {
		check.Equal(t, strings.Contains(shown, token), false)
	}
}

// The address is one set aside for documentation, so a server that is let through fails to bind it.
func TestListeningBeyondLoopbackTakesTLSAndAuthentication(t *testing.T) {
	s := newSite(t)
	s.must("set -e\n" + fenced.FindStringSubmatch(string(check.Must(os.ReadFile("../docs/security.md"))))[2])
	const refused, allowed = "other machines could reach it", "cannot assign requested address"
	const tls, tokens = "tls: {cert: daemon.crt, key: daemon.key}\n", "tokens: [{name: a, file: app.token, rights: [read]}]\n"
	for config, want := range map[string]string{
		"": refused, tls: refused, tokens: refused, tls + tokens: allowed, "insecure: true": allowed,
		"tls: {cert: daemon.crt, key: daemon.key, client_ca: ca.crt}": allowed,
	} {
		check.OK(t, os.WriteFile(s.root+"/c.yaml", []byte(config), 0o600))
		for _, flags := range []string{"--listen 192.0.2.1:7", "--listen 127.0.0.1:0 --http 192.0.2.1:7"} {
			output, _ := s.run("logplayer serve --config c.yaml " + flags)
			check.Contains(t, output, want)
		}
	}
	const shardTLS = " --tls-cert shard.crt --tls-key shard.key"
	for flags, want := range map[string]string{
		"": refused, shardTLS: refused, "--token-file player.token": refused, "--insecure": allowed,
		"--token-file player.token" + shardTLS: allowed, "--tls-client-ca ca.crt" + shardTLS: allowed,
	} {
		output, _ := s.run("logplayer shard --data kv --listen 192.0.2.1:7 " + flags)
		check.Contains(t, output, want)
	}
}
