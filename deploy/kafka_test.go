//go:build conda

package deploy

import (
	"errors"
	"strings"
	"testing"

	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/kafkatest"
)

func TestTheChartGivesKafkasCredentialsToTheDaemon(t *testing.T) {
	objects := byKind(t, check.Must(helmTemplate(values("kafka"))))
	set, p := objects["StatefulSet"], newPod(t, objects, newSecrets(t))
	check.Equal(t, set.at("spec/replicas"), any(3))
	check.Equal(t, objects["headless Service"].object("spec/selector"), set.object("spec/template/metadata/labels"))
	check.Equal(t, objects["HorizontalPodAutoscaler"], nil)
	check.Equal(t, p.container.at("lifecycle"), nil)
	check.Equal(t, p.given.Log.Credentials.TLS.CA, "/secrets/kv/ca.crt")
	check.Equal(t, p.given.Log.SASL, secure.SASL{Mechanism: "scram-sha-512", User: "logplayer", Password: secure.Secret{File: "/secrets/kv/token"}})
}

func TestReplicasShareAKafkaLog(t *testing.T) {
	cluster, err := kafkatest.Start(t.Context(), t.TempDir(), kafkatest.Options{Brokers: 1})
	check.OK(t, err)
	t.Cleanup(cluster.Stop)
	objects := byKind(t, check.Must(helmTemplate(values("insecure"), "--set=replicas=2,log.url=kafka://"+cluster.Addrs()+"/shop")))
	kv := freeAddrs(1)[0]
	writer, standby := newReplica(t, objects, "", 0, kv), newReplica(t, objects, "", 1, kv)
	becomes := func(p *pod, role string) {
		p.await(t, func() error {
			metrics, err := get("http://"+p.http+"/metrics", nil, "")
			if !strings.Contains(metrics, `logplayer_log_role{log="main",role="`+role+`"} 1`) {
				return errors.Join(err, errors.New("it is not the "+role))
			}
			return p.probe(p.container.object("readinessProbe"))
		})
	}
	send := func() {
		succeed(t, withInput(transaction, command(nil, binary, "append", "--addr", standby.grpc+","+writer.grpc)))
	}

	writer.launch(t)
	becomes(writer, "writer")
	standby.launch(t)
	becomes(standby, "standby")
	send()
	writer.stop(t)
	becomes(standby, "writer")
	send()
	check.Equal(t, strings.Count(succeed(t, command(nil, binary, "read", "--addr", standby.grpc)), "alice"), 2)
}
