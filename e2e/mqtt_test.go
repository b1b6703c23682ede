//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/securetest"
)

// An mqttSite is a daemon that listens for MQTT.
type mqttSite struct {
	*site
	daemon      *proc.Server
	port, token string
	// numbers has what each publisher has in the log, up to the index.
	numbers map[string][]int
	index   uint64
}

func newMQTTSite(t *testing.T) *mqttSite {
	s := &mqttSite{site: newSite(t), token: rand.Text(), numbers: map[string][]int{}}
	s.port = strings.TrimPrefix(s.path("127.0.0.1:7710"), "127.0.0.1:") // the site has picked a free one for a shard that does not run here
	s.stands(":1883", ":"+s.port)
	s.stands("-p 1883", "-p "+s.port)
	return s
}

func (s *mqttSite) serve(config string) {
	check.OK(s.t, os.WriteFile(s.path("/etc/logplayer/logplayer.yaml"), []byte(s.path(config)), 0o600))
	s.daemon = s.service("logplayer")
	check.OK(s.t, s.daemon.Start(s.t.Context()))
}

// mqttBlocks returns the page's: a config, commands, and a fix for Paho.
func mqttBlocks() [][]string {
	return fenced.FindAllStringSubmatch(string(check.Must(os.ReadFile("../docs/mqtt.md"))), -1)
}

func TestMQTTPage(t *testing.T) {
	s := newMQTTSite(t)
	blocks := mqttBlocks()
	check.Equal(t, len(blocks), 3)
	s.serve(blocks[0][2])
	for _, step := range strings.Split("\n"+blocks[1][2], "\n$ ")[1:] {
		command, shown, _ := strings.Cut(strings.TrimSpace(step), "\n")
		s.typeIn(command, shown)
	}
	s.typeIn("logplayer status --json", "…mqtt//attic…")

	const at = " -h 127.0.0.1 -p 1883 "
	for command, want := range map[string]string{
		"mosquitto_pub" + at + "-V 5 -q 1 -t other -m 1":                       "Topic Name invalid",
		"mosquitto_pub" + at + "-q 1 -t other -m 1":                            "connection was lost",
		"mosquitto_pub" + at + "-t sensors -m 1 --will-topic other":            "not authorised",
		"mosquitto_pub" + at + "-V 31 -t sensors -m 1":                         "unacceptable protocol version",
		"mosquitto_sub" + at + "-V 5 -t sensors":                               "All subscription requests were denied",
		"mosquitto_sub" + at + "-t sensors":                                    "All subscription requests were denied",
		"sed -i s/other/rest/ /etc/logplayer/logplayer.yaml; logplayer reload": "`mqtt`",
	} {
		output, _ := s.run(command)
		check.Contains(t, command+"\n"+output, want)
	}
	s.must("mosquitto_pub" + at + "-V 5 -q 2 -r -t sensors/a/climate -m '{}' -D publish content-type x -D publish user-property k v -D publish topic-alias 1")
	s.must("mosquitto_pub" + at + "-q 2 -t sensors/b/climate -m hot")
	check.Contains(t, s.must("logplayer read"), `"mqtt_content_type":"x","mqtt_user_properties":[{"key":"k","value":"v"}]`, `"table":"refused"`)
}

// A publisher is a real client that sends numbered messages to a topic of its own.
type publisher struct {
	program, version string
	qos              int
	isLasting        bool
	mayRepeat        bool
}

func (p publisher) id() string {
	return fmt.Sprintf("%s-%s-qos%d-lasting-%v", p.program, p.version, p.qos, p.isLasting)
}

// command returns one that publishes each line of its input.
func (s *mqttSite) command(ctx context.Context, p publisher) *exec.Cmd {
	topic := "counts/" + p.id()
	if p.program == "paho" {
		fix := ""
		if !p.mayRepeat {
			fix = mqttBlocks()[2][2]
		}
		settings := check.Must(json.Marshal(map[string]any{
			"port": s.port, "ca": s.ca, "token": s.token, "id": p.id(), "version": p.version, "lasting": p.isLasting, "qos": p.qos, "topic": topic,
			"fix": fix,
		}))
		return exec.CommandContext(ctx, "../.tools/venv/bin/python", "testdata/publish.py", string(settings))
	}
	cmd := exec.CommandContext(ctx, "mosquitto_pub", "-h", "127.0.0.1", "-p", s.port, "-u", "anyone", "-P", s.token,
		"-i", p.id(), "-V", p.version, "-q", strconv.Itoa(p.qos), "-t", topic, "-l")
	if s.ca != "" {
		cmd.Args = append(cmd.Args, "--cafile", s.ca)
	}
	if p.isLasting {
		cmd.Args = append(cmd.Args, "-c")
	}
	return cmd
}

// readOn takes in the log's further records. With a condition, it waits for them until that holds.
func (s *mqttSite) readOn(ctx context.Context, until func() bool) {
	options := client.Options{Token: s.token}
	if s.ca != "" {
		options.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		options.TLS.RootCAs.AppendCertsFromPEM(check.Must(os.ReadFile(s.ca)))
	}
	c := check.Must(client.New(s.daemon.Addr, options))
	defer c.Close()
	if until != nil && until() {
		return
	}
	for entry, err := range c.Read(ctx, client.ReadOptions{From: s.index + 1, Follow: until != nil}) {
		if err != nil {
			s.t.Fatalf("%v\nthe daemon said:\n%s", err, s.daemon.Output())
		}
		for m := range entry.Mutations() {
			var r struct {
				N     int
				Topic string `json:"mqtt_topic"`
			}
			check.OK(s.t, json.Unmarshal(m.Value(), &r))
			id := strings.TrimPrefix(r.Topic, "counts/")
			s.numbers[id] = append(s.numbers[id], r.N)
		}
		s.index = entry.Index()
		if until != nil && until() {
			return
		}
	}
}

// serveSecured starts a daemon that needs a token, and perhaps TLS.
func serveSecured(t *testing.T, hasTLS bool) (*mqttSite, context.Context) {
	s := newMQTTSite(t)
	check.OK(t, os.WriteFile(s.root+"/token", []byte(s.token), 0o600))
	config := `
mqtt: 127.0.0.1:1883
tokens: [{name: app, file: ../../token, rights: [append, read]}]
tables: [{name: counts, columns: "n:long"}]
`
	if hasTLS {
		securetest.NewAuthority(s.root+"/ca").Issue(s.root+"/daemon", "localhost", time.Hour)
		s.ca, config = s.root+"/ca.crt", config+"tls: {cert: ../../daemon.crt, key: ../../daemon.key}"
	}
	s.serve(config)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return s, ctx
}

func TestMQTTPahoThroughKills(t *testing.T) {
	s, ctx := serveSecured(t, true)
	refused := s.command(ctx, publisher{program: "paho", version: "5", qos: 2})
	refused.Stdin = strings.NewReader(`{"n":"x"}`)
	check.Contains(t, string(check.Must(refused.Output())), `table "counts" refuses`)
	s.publishThroughKills(ctx, publishersOf("paho"))
}

// This has no TLS, since mosquitto_pub gives up when a TLS connection breaks.
func TestMQTTMosquittoThroughKills(t *testing.T) {
	s, ctx := serveSecured(t, false)
	s.publishThroughKills(ctx, publishersOf("mosquitto"))
}

// mosquitto_pub comes back only if the daemon has ended TLS in order.
func TestMQTTMosquittoWithTLSThroughARestart(t *testing.T) {
	s, ctx := serveSecured(t, true)
	for _, version := range []string{"311", "5"} {
		p := publisher{program: "mosquitto", version: version, qos: 2, isLasting: true}
		cmd := exec.CommandContext(ctx, "stdbuf", slices.Concat([]string{"-oL"}, s.command(ctx, p).Args, []string{"-d"})...)
		input, output := check.Must(cmd.StdinPipe()), bufio.NewScanner(check.Must(cmd.StdoutPipe()))
		await := func(event string) {
			for output.Scan() {
				if strings.Contains(output.Text(), event) {
					return
				}
			}
			t.Fatalf("it has ended before it has %s", event)
		}
		check.OK(t, cmd.Start())
		for n := range 2 {
			if n > 0 {
				s.systemctl("restart", "logplayer")
			}
			await("received CONNACK")
			check.Must(fmt.Fprintf(input, "{\"n\":%d}\n", n))
			await("received PUBCOMP")
		}
		check.OK(t, input.Close())
		check.OK(t, cmd.Wait())
		s.readOn(ctx, nil)
		check.Equal(t, s.numbers[p.id()], []int{0, 1})
	}
}

func publishersOf(program string) (all []publisher) {
	for _, version := range []string{"311", "5"} {
		all = append(all,
			publisher{program: program, version: version, qos: 2, isLasting: true},
			publisher{program: program, version: version, qos: 2, mayRepeat: program == "paho"},
			publisher{program: program, version: version, qos: 1, mayRepeat: true})
	}
	return all
}

// messagesEach leaves Paho a backlog after the first kill that is more than one connection may have in flight.
const messagesEach = 1600

func (s *mqttSite) publishThroughKills(ctx context.Context, publishers []publisher) {
	t := s.t
	commands := s.startPublishers(ctx, publishers)
	// The daemon is killed each time that some client has got a quarter of its messages further.
	cut := 0
	for range 3 {
		before := maps.Clone(s.numbers)
		isUnfinished := func(p publisher) bool { return len(s.numbers[p.id()]) < messagesEach }
		s.readOn(ctx, func() bool {
			return !slices.ContainsFunc(publishers, isUnfinished) || slices.ContainsFunc(publishers, func(p publisher) bool {
				return len(s.numbers[p.id()]) >= len(before[p.id()])+messagesEach/4
			})
		})
		s.daemon.Kill()
		check.OK(t, s.daemon.Start(ctx))
		s.readOn(ctx, nil)
		for _, p := range publishers {
			if isUnfinished(p) {
				cut++
			}
		}
	}
	for _, cmd := range commands {
		if err := cmd.Wait(); err != nil {
			t.Fatalf("%v: %v: %s\nthe daemon said:\n%s", cmd.Args, err, cmd.Stderr, s.daemon.Output())
		}
	}
	t.Logf("the kills cut %d connections that had more to send", cut)
	check.Equal(t, cut > 0, true)
	s.readOn(ctx, nil)
	for _, p := range publishers {
		numbers := s.numbers[p.id()]
		t.Logf("%s: %d records", p.id(), len(numbers))
		if p.mayRepeat {
			numbers = slices.Compact(slices.Sorted(slices.Values(numbers)))
		}
		check.Equal(t, len(numbers), messagesEach)
		for i, n := range numbers {
			check.Equal(t, n, i)
		}
	}
}

// startPublishers gives each its messages only once all have connected, since none would try its first connection again.
func (s *mqttSite) startPublishers(ctx context.Context, publishers []publisher) (commands []*exec.Cmd) {
	var inputs []io.WriteCloser
	for _, p := range publishers {
		cmd := s.command(ctx, p)
		cmd.Stderr = new(bytes.Buffer)
		input := check.Must(cmd.StdinPipe())
		check.OK(s.t, cmd.Start())
		check.Must(io.WriteString(input, "{\"n\":0}\n"))
		commands, inputs = append(commands, cmd), append(inputs, input)
	}
	s.readOn(ctx, func() bool {
		return !slices.ContainsFunc(publishers, func(p publisher) bool { return s.numbers[p.id()] == nil })
	})
	var rest []byte
	for n := 1; n < messagesEach; n++ {
		rest = fmt.Appendf(rest, "{\"n\":%d}\n", n)
	}
	for _, input := range inputs {
		check.Must(input.Write(rest))
		check.OK(s.t, input.Close())
	}
	return commands
}
