//go:build conda

package deploy

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/securetest"
)

// A cluster is a kube-apiserver on etcd. It has no controllers or nodes, so nothing in it runs.
type cluster struct{ folder string }

func startCluster(t *testing.T) cluster {
	c, addrs, token := cluster{t.TempDir()}, freeAddrs(3), rand.Text()
	etcd, peer, port := "http://"+addrs[0], "http://"+addrs[1], strings.TrimPrefix(addrs[2], "127.0.0.1:")
	start(t, command(nil, "etcd", "--data-dir="+c.folder+"/etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer))

	securetest.NewAuthority(c.folder+"/ca").Issue(c.folder+"/server", "kubernetes", time.Hour)
	api := start(t, command(nil, "kube-apiserver", "--etcd-servers="+etcd,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+port, "--endpoint-reconciler-type=none",
		"--tls-cert-file="+c.folder+"/server.crt", "--tls-private-key-file="+c.folder+"/server.key",
		"--token-auth-file="+write(c.folder+"/tokens", token+",test,test,system:masters"), "--anonymous-auth=false",
		"--service-account-issuer=https://"+addrs[2], "--service-account-key-file="+c.folder+"/server.crt",
		"--service-account-signing-key-file="+c.folder+"/server.key", "--service-cluster-ip-range=10.96.0.0/24",
		"--disable-admission-plugins=ServiceAccount")) // a controller would make the account that it asks for
	write(c.folder+"/kubeconfig", fmt.Sprintf(`
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: ca.crt}}]
users: [{name: test, user: {token: %s}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test`, addrs[2], token))
	api.await(t, func() error { _, err := c.call("", "kubectl", "get", "--raw=/readyz"); return err })
	return c
}

func (c cluster) call(input string, line ...string) (string, error) {
	return output(withInput(input, command([]string{"HOME=" + c.folder}, append(line, "--kubeconfig="+c.folder+"/kubeconfig")...)))
}

func (c cluster) run(t *testing.T, line ...string) string {
	t.Helper()
	text, err := c.call("", line...)
	check.OK(t, err)
	return text
}

// validate takes manifests through validation and admission, and stores nothing.
func (c cluster) validate(manifests string) error {
	_, err := c.call(manifests, "kubectl", "create", "--namespace=shop", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-")
	return err
}

// podOf returns the pod that a StatefulSet's controller would make. Only a pod has its mounts
// validated and its security level enforced.
func podOf(t *testing.T, manifests string) string {
	set := byKind(t, manifests)["StatefulSet"]
	spec, metadata := set.object("spec/template/spec"), set.object("spec/template/metadata")
	claim := list[object](set, "spec/volumeClaimTemplates")[0].text("metadata/name")
	spec["volumes"] = append(list[object](spec, "volumes"), object{"name": claim, "persistentVolumeClaim": object{"claimName": claim}})
	metadata["name"] = set.text("metadata/name") + "-0"
	return string(check.Must(yaml.Marshal(object{"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})))
}

func TestAPIServer(t *testing.T) {
	c := startCluster(t)
	c.run(t, "kubectl", "create", "--filename=testdata/monitoring-crds.yaml")
	c.run(t, "kubectl", "wait", "--for=condition=Established", "--filename=testdata/monitoring-crds.yaml")
	c.run(t, "kubectl", "create", "namespace", "shop")
	c.run(t, "kubectl", "label", "namespace", "shop", "pod-security.kubernetes.io/enforce=restricted", "pod-security.kubernetes.io/warn=restricted")

	all := map[string]string{"sidecar": read("kubernetes/sidecar.yaml")}
	for _, profile := range profiles {
		c.run(t, "helm", "lint", "--strict", chart, values(profile))
		all[profile] = check.Must(helmTemplate(values(profile)))
		c.run(t, append([]string{"helm", "lint", "--strict", chart}, asPool(profile)...)...)
		all[profile+" pool"] = check.Must(helmTemplate(asPool(profile)...))
	}
	all["kafka"] = check.Must(helmTemplate(values("kafka")))
	// The page's later examples are laid over its first.
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read("../docs/deploy.md"), -1)
	base := "--values=" + write(c.folder+"/base.yaml", examples[0][1])
	for i, example := range examples {
		all[fmt.Sprint("docs ", i)] = check.Must(helmTemplate(base, "--values="+write(c.folder+"/values.yaml", example[1])))
	}
	for name, manifests := range all {
		t.Run(name, func(t *testing.T) {
			check.OK(t, c.validate(manifests))
			check.OK(t, c.validate(podOf(t, manifests)))
		})
	}

	t.Run("refuses mistakes", func(t *testing.T) {
		check.Error(t, c.validate(replace(t, all["tokens"], "livenessProbe", "lifeProbe")), "unknown field")
		check.Error(t, c.validate(replace(t, all["tokens"], "serverName", "hostName")), "unknown field")
		check.Error(t, c.validate(podOf(t, replace(t, all["tokens"], `"runAsNonRoot":true,`, ""))), "violates PodSecurity")
	})

	t.Run("upgrade", func(t *testing.T) {
		release := strings.Repeat("r", 53) // the longest that helm allows
		revision := func(args ...string) string {
			c.run(t, append([]string{"helm", "upgrade", "--install", release, chart, "--namespace=shop", values("tokens")}, args...)...)
			return c.run(t, "kubectl", "get", "statefulsets", "--namespace=shop", "--output=jsonpath={.items[0].spec.template}")
		}
		first := revision()
		check.Equal(t, revision(), first)
		if revision("--set=log.retain=48h") == first {
			t.Fatal("a changed config left the pod's template as it was, so it would not reach the pod")
		}
		check.Contains(t, c.run(t, "kubectl", "get", "configmaps", "--namespace=shop", "--output=yaml"), "retain: 48h")
	})

	t.Run("an upgrade leaves a pool at its size", func(t *testing.T) {
		release := strings.Repeat("p", 53)
		upgrade := append([]string{"helm", "upgrade", "--install", release, chart, "--namespace=shop"}, asPool("tokens")...)
		set := "statefulset/" + release[:52]
		check.Contains(t, c.run(t, upgrade...), "dns:///"+release[:52]+"-nodes.shop.svc:7600")
		c.run(t, "kubectl", "scale", "--namespace=shop", set, "--replicas=5")
		c.run(t, append(upgrade, "--set=log.retain=48h")...)
		check.Equal(t, c.run(t, "kubectl", "get", "--namespace=shop", set, "--output=jsonpath={.spec.replicas}"), "5")
	})
}
