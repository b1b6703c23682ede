package config

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector/keys"
	driver "github.com/logplayer/logplayer/internal/driver/kafka"
	"github.com/logplayer/logplayer/internal/log/kafka"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
)

const minLogBytes = 1 << 20

// Log is the `log` section. What is not set is zero.
type Log struct {
	Name        string
	Addr        string // of a remote log
	Kafka       driver.URL
	Credentials secure.Credentials
	SASL        secure.SASL
	PlaysOnly   bool // it never becomes a Kafka log's writer
	Retain      time.Duration
	MaxBytes    int64
	Replicas    int
	// AcceptStateLoss is as in kafka.Options.
	AcceptStateLoss int
}

// OnKafka reports whether the log is a topic.
func (l Log) OnKafka() bool { return l.Kafka != driver.URL{} }

// Embedded reports whether the log is in the daemon's data folder.
func (l Log) Embedded() bool { return l.Addr == "" && !l.OnKafka() }

// KafkaOptions returns those for a log that is OnKafka.
func (l Log) KafkaOptions(logger *slog.Logger) kafka.Options {
	return kafka.Options{
		Access: driver.Access{URL: l.Kafka, TLS: l.Credentials.TLS, SASL: l.SASL}, Logger: logger,
		Retain: l.Retain, MaxBytes: l.MaxBytes, Replicas: l.Replicas, AcceptStateLoss: l.AcceptStateLoss,
	}
}

func (l *Log) parse(n *yaml.Node, f keys.Folder) error {
	err := keys.Mapping(n, keys.Map{
		"name":              keys.Text(func(s string) error { l.Name = s; return limit.CheckName("log", s) }),
		"url":               keys.Text(l.parseURL),
		"retain":            keys.Text(l.parseRetain),
		"max_bytes":         keys.Size(&l.MaxBytes, minLogBytes, "10GiB"),
		"tls":               f.ClientTLS(&l.Credentials.TLS),
		"token":             f.Secret(&l.Credentials.Token),
		"writer":            keys.Negated(&l.PlaysOnly),
		"replicas":          keys.Count(&l.Replicas),
		"accept_state_loss": keys.Count(&l.AcceptStateLoss),
		"sasl":              f.SASL(&l.SASL),
	})
	switch {
	case err != nil:
		return err
	case l.Addr != "" && (l.Retain != 0 || l.MaxBytes != 0):
		return errors.New("retain and max_bytes belong in the config of the daemon that keeps the log, not beside a url")
	case l.Embedded() && l.Credentials != secure.Credentials{}:
		return problem.Errorf("tls and token here are for reaching a url").Fix("To guard this daemon, use tls and tokens at the top")
	case !l.OnKafka() && (l.PlaysOnly || l.SASL != secure.SASL{}):
		return errors.New("sasl and writer are for a kafka:// url")
	case !l.OnKafka() && (l.Replicas != 0 || l.AcceptStateLoss != 0):
		return errors.New("replicas and accept_state_loss are for a kafka:// url")
	case l.Replicas > math.MaxInt16:
		return fmt.Errorf("replicas is over Kafka's limit of %d", math.MaxInt16)
	case l.OnKafka() && l.Credentials.Token != secure.Secret{}:
		return problem.Errorf("token is for a grpc:// url").Fix("Kafka takes sasl")
	}
	return nil
}

// parseURL repeats none of the text in an error, since any part of a malformed URL may be a password.
func (l *Log) parseURL(s string) (err error) {
	s = strings.TrimSuffix(s, "/")
	if strings.HasPrefix(s, "kafka://") {
		l.Kafka, err = driver.ParseURL(s)
		return err
	}
	addr, ok := strings.CutPrefix(s, "grpc://")
	if !ok || rpc.CheckAddr(addr) != nil {
		return errors.New("it is not a log URL: expected grpc://HOST:PORT or kafka://HOST:PORT/TOPIC")
	}
	l.Addr = addr
	return nil
}

func (l *Log) parseRetain(s string) (err error) {
	l.Retain, err = time.ParseDuration(s)
	if err != nil || l.Retain <= 0 {
		return fmt.Errorf("%q is not a time above zero in hours, minutes or seconds, such as 168h", s)
	}
	return nil
}

// StrandedLog tells of an embedded log that a config with a Kafka log has left behind.
func (c *Config) StrandedLog() error {
	if _, err := os.Stat(c.LogDir()); err != nil || !c.Log.OnKafka() {
		return nil
	}
	return problem.Errorf("%s is an embedded log, which is not delivered while the log is on Kafka", c.LogDir()).
		Fix("If targets lack any of it, first run without log.url. Then remove it, and give the Kafka log a log.name of its own")
}
