package config

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/kafkalog"
	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/secure"
)

const minLogBytes = 1 << 20

// Log is the `log` section. What is not set is zero.
type Log struct {
	Name        string
	Addr        string // of a remote log
	Kafka       kafkalog.URL
	Credentials secure.Credentials
	SASL        kafkalog.SASL
	PlaysOnly   bool // it never becomes a Kafka log's writer
	Retain      time.Duration
	MaxBytes    int64
	Replicas    int
	// AcceptStateLoss is as in kafkalog.Options.
	AcceptStateLoss int
}

// OnKafka reports whether the log is a topic.
func (l Log) OnKafka() bool { return l.Kafka != kafkalog.URL{} }

// Embedded reports whether the log is in the daemon's data folder.
func (l Log) Embedded() bool { return l.Addr == "" && !l.OnKafka() }

// KafkaOptions returns those for a log that is OnKafka.
func (l Log) KafkaOptions(logger *slog.Logger) kafkalog.Options {
	return kafkalog.Options{
		URL: l.Kafka, TLS: l.Credentials.TLS, SASL: l.SASL, Logger: logger,
		Retain: l.Retain, MaxBytes: l.MaxBytes, Replicas: l.Replicas, AcceptStateLoss: l.AcceptStateLoss,
	}
}

func (l *Log) parse(n *yaml.Node, f folder) error {
	writer := true
	err := mapping(n, keys{
		"name":              text(func(s string) error { l.Name = s; return limit.CheckName("log", s) }),
		"url":               text(l.parseURL),
		"retain":            text(l.parseRetain),
		"max_bytes":         size(&l.MaxBytes, minLogBytes, "10GiB"),
		"tls":               f.clientTLS(&l.Credentials.TLS),
		"token":             f.secret(&l.Credentials.Token),
		"writer":            boolean(&writer),
		"replicas":          count(&l.Replicas),
		"accept_state_loss": count(&l.AcceptStateLoss),
		"sasl":              func(n *yaml.Node) error { return l.parseSASL(n, f) },
	})
	switch l.PlaysOnly = !writer; {
	case err != nil:
		return err
	case l.Addr != "" && (l.Retain != 0 || l.MaxBytes != 0):
		return errors.New("retain and max_bytes belong in the config of the daemon that keeps the log, not beside a url")
	case l.Embedded() && l.Credentials != secure.Credentials{}:
		return errors.New("tls and token here are for reaching a url. To guard this daemon, use tls and tokens at the top")
	case !l.OnKafka() && (l.PlaysOnly || l.SASL != kafkalog.SASL{}):
		return errors.New("sasl and writer are for a kafka:// url")
	case !l.OnKafka() && (l.Replicas != 0 || l.AcceptStateLoss != 0):
		return errors.New("replicas and accept_state_loss are for a kafka:// url")
	case l.Replicas > math.MaxInt16:
		return fmt.Errorf("replicas is over Kafka's limit of %d", math.MaxInt16)
	case l.OnKafka() && l.Credentials.Token != secure.Secret{}:
		return errors.New("token is for a grpc:// url. Kafka takes sasl")
	}
	return nil
}

// parseURL repeats none of the text in an error, since any part of a malformed URL may be a password.
func (l *Log) parseURL(s string) (err error) {
	s = strings.TrimSuffix(s, "/")
	if strings.HasPrefix(s, "kafka://") {
		l.Kafka, err = kafkalog.ParseURL(s)
		return err
	}
	addr, ok := strings.CutPrefix(s, "grpc://")
	if !ok || rpc.CheckAddr(addr) != nil {
		return errors.New("it is not a log URL: expected grpc://HOST:PORT or kafka://HOST:PORT/TOPIC")
	}
	l.Addr = addr
	return nil
}

func (l *Log) parseSASL(n *yaml.Node, f folder) error {
	// A slip such as `password:sesame` makes the password part of a key, which mapping would quote.
	if !hasOnlyKeys(n, "mechanism", "user", "password", "file", "env") {
		return errors.New("it has an unknown key. Expected {mechanism: NAME, user: NAME, password: {file: PATH}}, or {env: VARIABLE} as the password")
	}
	if err := mapping(n, keys{"mechanism": word(&l.SASL.Mechanism), "user": word(&l.SASL.User), "password": f.secret(&l.SASL.Password)}); err != nil {
		return err
	}
	return l.SASL.Check()
}

// hasOnlyKeys looks at a mapping and at those that are its values.
func hasOnlyKeys(n *yaml.Node, known ...string) bool {
	if n.Kind != yaml.MappingNode {
		return true
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if !slices.Contains(known, pair[0].Value) || !hasOnlyKeys(pair[1], known...) {
			return false
		}
	}
	return true
}

func (l *Log) parseRetain(s string) (err error) {
	if l.Retain, err = time.ParseDuration(s); err != nil || l.Retain <= 0 {
		return fmt.Errorf("%q is not a time above zero in hours, minutes or seconds, such as 168h", s)
	}
	return nil
}
