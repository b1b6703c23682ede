package config

import (
	"errors"
	"fmt"
	"log/slog"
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
}

// OnKafka reports whether the log is a topic.
func (l Log) OnKafka() bool { return l.Kafka != kafkalog.URL{} }

// Embedded reports whether the log is in the daemon's data folder.
func (l Log) Embedded() bool { return l.Addr == "" && !l.OnKafka() }

// KafkaOptions returns those for a log that is OnKafka.
func (l Log) KafkaOptions(logger *slog.Logger) kafkalog.Options {
	return kafkalog.Options{URL: l.Kafka, TLS: l.Credentials.TLS, SASL: l.SASL, Retain: l.Retain, MaxBytes: l.MaxBytes, Logger: logger}
}

func (l *Log) parse(n *yaml.Node, f folder) error {
	writer := true
	err := mapping(n, keys{
		"name":      text(func(s string) error { l.Name = s; return limit.CheckName("log", s) }),
		"url":       text(l.parseURL),
		"retain":    text(l.parseRetain),
		"max_bytes": size(&l.MaxBytes, minLogBytes, "10GiB"),
		"tls":       f.clientTLS(&l.Credentials.TLS),
		"token":     f.secret(&l.Credentials.Token),
		"writer":    boolean(&writer),
		"sasl": func(n *yaml.Node) error {
			if err := mapping(n, keys{"mechanism": word(&l.SASL.Mechanism), "user": word(&l.SASL.User), "password": f.secret(&l.SASL.Password)}); err != nil {
				return err
			}
			return l.SASL.Check()
		},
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
	case l.OnKafka() && l.Credentials.Token != secure.Secret{}:
		return errors.New("token is for a grpc:// url. Kafka takes sasl")
	}
	return nil
}

func (l *Log) parseURL(s string) (err error) {
	s = strings.TrimSuffix(s, "/")
	if strings.HasPrefix(s, "kafka://") {
		l.Kafka, err = kafkalog.ParseURL(s)
		return err
	}
	addr, ok := strings.CutPrefix(s, "grpc://")
	if !ok {
		return fmt.Errorf("%q is not a log URL: expected grpc://HOST:PORT or kafka://HOST:PORT/TOPIC", rpc.Redact(s))
	}
	l.Addr = addr
	return rpc.CheckAddr(addr)
}

func (l *Log) parseRetain(s string) (err error) {
	if l.Retain, err = time.ParseDuration(s); err != nil || l.Retain <= 0 {
		return fmt.Errorf("%q is not a time above zero in hours, minutes or seconds, such as 168h", s)
	}
	return nil
}
