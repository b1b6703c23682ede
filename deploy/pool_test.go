//go:build conda

package deploy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// asPool returns helm's arguments for a profile in pool mode.
func asPool(profile string, more ...string) []string {
	drain := map[string]string{"insecure": "token=", "tokens": "token=operator", "certificates": "clientSecretName=client"}
	return append([]string{values(profile), values("pool"), "--set=pool.drain." + drain[profile]}, more...)
}

func TestChartRefusesAPool(t *testing.T) {
	for _, c := range []struct{ profile, set, want string }{
		{"insecure", "log.url=kafka://a:9092/shop", "Remove log.url"},
		{"insecure", "log.name=shop", "named after its pod"},
		{"insecure", "replicas=2", "set pool.enabled and pool.minNodes"},
		{"insecure", "sources[0].name=shop,sources[0].url=postgres://db/shop", "a release of their own"},
		{"insecure", "targets[0].url=bolt:///data/kv", "another store in each pod"},
		{"insecure", "targets[0].url=delta:///data/lake", "another store in each pod"},
		{"insecure", "tables[1].name=events,tables[1].columns=id:long", `Two tables are named "events"`},
		{"insecure", "pool.minNodes=0", "/pool/minNodes"},
		{"insecure", "pool.minNodes=9", "above pool.maxNodes"},
		{"insecure", "resources.requests=null", "resources.requests.cpu"},
		{"insecure", "serviceMonitor.interval=1m1s,pool.drain.lingerSeconds=61", "false alarm"},
		{"insecure", "pool.drain.token=operator", "Set pool.drain.token"},
		{"insecure", "pool.drain.clientSecretName=client", "or neither"},
		{"tokens", "pool.drain.token=", "Set pool.drain.token"},
		{"tokens", "pool.drain.token=prometheus", "the right admin"},
		{"certificates", "pool.drain.clientSecretName=", "needs a client certificate"},
	} {
		t.Run(c.set, func(t *testing.T) {
			_, err := helmTemplate(asPool(c.profile, "--set="+c.set)...)
			check.Error(t, err, c.want)
		})
	}
}

func TestAPoolsObjectsFitTogether(t *testing.T) {
	objects := byKind(t, check.Must(helmTemplate(asPool("insecure")...)))
	set, nodes, monitor := objects["StatefulSet"], objects["headless Service"], objects["ServiceMonitor"]
	check.Equal(t, set.at("spec/replicas"), nil) // or each upgrade would undo the autoscaler's work
	check.Equal(t, objects["HorizontalPodAutoscaler"].text("spec/scaleTargetRef/name"), set.text("metadata/name"))
	check.Equal(t, set.object("spec/persistentVolumeClaimRetentionPolicy"), object{"whenScaled": "Retain", "whenDeleted": "Retain"})
	check.Equal(t, set.at("spec/template/spec/terminationGracePeriodSeconds"), any(600+2+30))
	check.Equal(t, set.text("spec/serviceName"), nodes.text("metadata/name"))
	check.Equal(t, nodes.at("spec/publishNotReadyAddresses"), any(true))
	check.Equal(t, nodes.object("spec/selector"), set.object("spec/template/metadata/labels"))
	check.Equal(t, []bool{selects(monitor, nodes), selects(monitor, objects["Service"])}, []bool{true, false})

	// The rule that promtool tests is this one, less the labels that the monitor gives the release's series.
	label := list[object](list[object](monitor, "spec/endpoints")[0], "relabelings")[0]
	rule := list[object](list[object](objects["PrometheusRule"], "spec/groups")[0], "rules")[0]
	rule["expr"] = replace(t, rule.text("expr"), fmt.Sprintf(`, namespace="shop", %s=%q`, label["targetLabel"], label["replacement"]), "")
	var file object
	check.OK(t, yaml.Unmarshal([]byte(read("monitoring/alerts.yaml")), &file))
	tested := list[object](list[object](file, "groups")[0], "rules")
	check.Equal(t, rule, tested[slices.IndexFunc(tested, func(r object) bool { return r["alert"] == rule["alert"] })])
}

func TestAPoolRunsFromTheChart(t *testing.T) {
	s := newSecrets(t)
	for _, profile := range profiles {
		t.Run(profile, func(t *testing.T) {
			t.Parallel()
			objects := byKind(t, check.Must(helmTemplate(asPool(profile, "--set=pool.drain.timeoutSeconds=2")...)))
			kv, env := freeAddrs(1)[0], s.client(profile)
			first, second := newReplica(t, objects, s, 0, kv), newReplica(t, objects, s, 1, kv)
			first.start(t)
			second.start(t)
			endpoint := list[object](objects["ServiceMonitor"], "spec/endpoints")[0]
			isIn := func(state string) error {
				metrics := scrape(t, endpoint.text("scheme")+"://"+second.http+endpoint.text("path"), endpoint, s)
				if !strings.Contains(metrics, fmt.Sprintf("logplayer_log_drain_state{log=\"logplayer-1\",state=%q} 1\n", state)) {
					return fmt.Errorf("it is not %s", state)
				}
				return nil
			}
			send := func(addr, id string, more ...string) {
				line := append([]string{binary, "append", "--addr", addr, "--table", "events", "--key", "id"}, more...)
				succeed(t, withInput(`{"id":`+id+`}`, command(env, line...)))
			}
			both := second.grpc + "," + first.grpc
			send(second.grpc, "1")
			send(both, "2", "--producer", "named")
			check.Contains(t, succeed(t, command(env, binary, "status", "--addr", first.grpc)), "log logplayer-0: entries 1 to 1,", "\nnamed ")
			check.Contains(t, succeed(t, command(env, binary, "table", "show", "--addr", second.grpc)), "events", "note")

			began := time.Now()
			_, err := output(second.preStop()) // while the target is down
			check.Error(t, err, "not drained after 2s")
			check.Equal(t, time.Since(began) > 4*time.Second, true)
			check.OK(t, isIn("draining"))
			check.Error(t, second.probe(second.container.object("readinessProbe")), "draining")
			check.OK(t, second.probe(second.container.object("livenessProbe")))
			send(both, "3")

			start(t, command(nil, binary, "shard", "--data", t.TempDir(), "--listen", kv))
			succeed(t, command(env, binary, "wait", "--addr", second.grpc))
			hook := start(t, second.preStop())
			hook.await(t, func() error { return isIn("drained") }) // so the hook lingers
			hook.ended(t)
			second.stop(t)
			succeed(t, command(env, binary, "wait", "--addr", first.grpc))
			check.Contains(t, succeed(t, command(nil, binary, "dump", "--shard", kv)), `{"id":1}`, `{"id":2}`, `{"id":3}`)
		})
	}
}
