//go:build conda

package deploy

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/all"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/securetest"
)

// secrets is a folder that has a folder for each Secret that testdata names.
type secrets string

func newSecrets(t *testing.T) secrets {
	s := secrets(t.TempDir())
	for _, token := range []string{"tokens/operator", "tokens/prometheus", "kv/token"} {
		write(s.path(token), rand.Text())
	}
	check.OK(t, os.Mkdir(s.path("authority"), 0o700))
	authority := securetest.NewAuthority(s.path("authority/ca"))
	for secret, name := range map[string]string{"server": "logplayer.shop.svc", "client": "client", "kv": "kv"} {
		write(s.path(secret+"/ca.crt"), read(s.path("authority/ca.crt")))
		authority.Issue(s.path(secret+"/tls"), name, time.Hour)
	}
	return s
}

func (s secrets) path(nameAndKey string) string { return string(s) + "/" + nameAndKey }

// selected returns the file of a reference to one key of a Secret.
func (s secrets) selected(o object) string { return s.path(o.text("name") + "/" + o.text("key")) }

// client returns the variables with which commands get in under a profile. The first is for trust alone.
func (s secrets) client(profile string) []string {
	trust := "LOGPLAYER_TLS_CA=" + s.path("server/ca.crt")
	return map[string][]string{
		"tokens":       {trust, "LOGPLAYER_TOKEN_FILE=" + s.path("tokens/operator")},
		"certificates": {trust, "LOGPLAYER_TLS_CERT=" + s.path("client/tls.crt"), "LOGPLAYER_TLS_KEY=" + s.path("client/tls.key")},
	}[profile]
}

// A pod plays the kubelet for the container logplayer of a StatefulSet. Its volumes are folders
// under a root, and its ports are free ones on loopback.
type pod struct {
	server
	container      object
	grpc, http, kv string // kv is where the target kv:7700 is looked for
	env            []string
	relocate       *strings.Replacer
	// given is the config as the manifest has it.
	given config.Config
}

func newPod(t *testing.T, objects map[string]object, s secrets) *pod {
	return newReplica(t, objects, s, 0, freeAddrs(1)[0])
}

func newReplica(t *testing.T, objects map[string]object, s secrets, ordinal int, kv string) *pod {
	addrs, root, set := freeAddrs(2), t.TempDir(), objects["StatefulSet"]
	spec := set.object("spec/template/spec")
	p := &pod{container: spec.named("containers", "logplayer"), grpc: addrs[0], http: addrs[1], kv: kv}
	if p.container == nil {
		p.container = spec.named("initContainers", "logplayer")
	}
	text := objects["ConfigMap"].text("data/logplayer.yaml")
	expanded := text
	for _, variable := range list[object](p.container, "env") {
		if variable.text("valueFrom/fieldRef/fieldPath") == "metadata.name" {
			name := fmt.Sprint(set.text("metadata/name"), "-", ordinal)
			p.env, expanded = append(p.env, variable.text("name")+"="+name), strings.ReplaceAll(expanded, "${"+variable.text("name")+"}", name)
		}
	}
	p.given = check.Must(config.Parse(strings.NewReader(expanded), "/", all.Connectors))

	moves := []string{"/usr/bin/logplayer", binary, "kv:7700", p.kv, "127.0.0.1:7600", p.grpc, p.given.Listen, p.grpc, p.given.HTTP, p.http}
	mounts := list[object](p.container, "volumeMounts")
	for _, mount := range mounts {
		moves = append(moves, mount.text("mountPath")+"/", root+mount.text("mountPath")+"/")
	}
	p.relocate = strings.NewReplacer(moves...)

	claim, durable := list[object](set, "spec/volumeClaimTemplates")[0].text("metadata/name"), false
	for _, mount := range mounts {
		folder, volume := root+mount.text("mountPath"), spec.named("volumes", mount.text("name"))
		check.OK(t, os.MkdirAll(folder, 0o700))
		switch {
		case mount.text("name") == claim:
			durable = strings.HasPrefix(p.given.Data, mount.text("mountPath")+"/")
		case volume["configMap"] != nil:
			check.Equal(t, volume.text("configMap/name"), objects["ConfigMap"].text("metadata/name"))
			write(folder+"/logplayer.yaml", p.relocate.Replace(text))
		case volume["secret"] != nil:
			check.OK(t, os.CopyFS(folder, os.DirFS(s.path(volume.text("secret/secretName")))))
		}
		for _, source := range list[object](volume, "projected/sources") {
			for _, item := range list[object](source, "secret/items") {
				write(folder+"/"+item.text("path"), read(s.path(source.text("secret/name")+"/"+item.text("key"))))
			}
		}
	}
	if !durable {
		t.Fatalf("%s is not on the claimed volume", p.given.Data)
	}
	return p
}

func (p *pod) line(words []string) []string {
	for i := range words {
		words[i] = p.relocate.Replace(words[i])
	}
	return words
}

// launch returns once the container has passed its startup probe.
func (p *pod) launch(t *testing.T) {
	p.server = start(t, command(p.env, append([]string{binary}, p.line(list[string](p.container, "args"))...)...))
	p.await(t, func() error { return p.probe(p.container.object("startupProbe")) })
}

// start returns once the container has passed each probe that it has.
func (p *pod) start(t *testing.T) {
	p.launch(t)
	for _, name := range []string{"livenessProbe", "readinessProbe"} {
		if probe := p.container.object(name); probe != nil {
			check.OK(t, p.probe(probe))
		}
	}
}

func (p *pod) preStop() *exec.Cmd {
	return command(p.env, p.line(list[string](p.container, "lifecycle/preStop/exec/command"))...)
}

func (p *pod) stop(t *testing.T) {
	check.OK(t, p.Process.Signal(syscall.SIGTERM))
	p.ended(t)
}

// probe is as the kubelet's: it shows no credentials and checks no certificate.
func (p *pod) probe(probe object) error {
	if probe["exec"] != nil {
		_, err := output(command(nil, p.line(list[string](probe, "exec/command"))...))
		return err
	}
	url := strings.ToLower(probe.text("httpGet/scheme")) + "://" + p.addr(probe.text("httpGet/port")) + probe.text("httpGet/path")
	_, err := get(url, &tls.Config{InsecureSkipVerify: true}, "")
	return err
}

// addr returns where a named port of the container went, if the config listens on it.
func (p *pod) addr(port string) string {
	number := fmt.Sprint(":", p.container.named("ports", port)["containerPort"])
	return map[string]string{p.given.Listen: p.grpc, p.given.HTTP: p.http}[number]
}

func get(url string, secure *tls.Config, token string) (string, error) {
	request := check.Must(http.NewRequest(http.MethodGet, url, nil))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: secure, DisableKeepAlives: true}, Timeout: patience}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
