// Package config reads the daemon's config file.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/keys"
	kafkaingest "github.com/logplayer/logplayer/internal/ingest/kafka"
	"github.com/logplayer/logplayer/internal/ingest/mqtt"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/internal/row/record"
	"github.com/logplayer/logplayer/internal/source"
)

// The default addresses.
const (
	DefaultListen = "127.0.0.1:7600"
	DefaultHTTP   = "127.0.0.1:7601"
)

// Config is what a daemon is told. Its paths are ready to use from the working directory.
type Config struct {
	Listen   string
	HTTP     string
	Kafka    kafkaingest.Config
	MQTT     mqtt.Config
	Insecure bool
	TLS      secure.TLS
	Tokens   []Token
	Limits   Limits
	Data     string
	Log      Log
	// PoolFirst is the name of the log that takes a pool's named producers.
	PoolFirst string
	Tables    []record.Table
	Sources   []source.Config
	Targets   []Target
}

// Default returns the config of a daemon that has no file.
func Default() Config { return Config{Listen: DefaultListen, Data: "data", Limits: defaultLimits} }

// HTTPAddr returns where to serve HTTP, or "" for nowhere. Only the daemon on the default port
// takes the default HTTP port, so that a second daemon needs just a --listen of its own.
func (c *Config) HTTPAddr() string {
	if c.HTTP == "" && strings.HasSuffix(c.Listen, ":7600") {
		return DefaultHTTP
	}
	return c.HTTP
}

// AddrFlag returns the flag with which a command reaches an address, and "" for the default one.
func AddrFlag(addr string) string {
	if addr == DefaultListen {
		return ""
	}
	return "--addr " + words.Arg(addr)
}

// Load reads a config file whose URLs may be those of the connectors. An error names its line.
func Load(path string, connectors connector.Table) (Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return Config{}, err
	}
	defer file.Close()
	c, err := Parse(file, filepath.Dir(path), connectors)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// Parse reads a config whose relative paths start at dir.
func Parse(r io.Reader, dir string, connectors connector.Table) (Config, error) {
	root, err := keys.Document(r)
	if err != nil {
		return Config{}, err
	}
	c, f := Default(), keys.Folder(dir)
	err = keys.Mapping(root, keys.Map{
		"listen":   keys.Address(&c.Listen),
		"http":     keys.Address(&c.HTTP),
		"kafka":    c.Kafka.Parser(),
		"mqtt":     c.MQTT.Parser(),
		"insecure": keys.Boolean(&c.Insecure),
		"tls":      f.ServerTLS(&c.TLS),
		"tokens":   keys.List(func(n *yaml.Node) error { return c.parseToken(n, f) }),
		"limits":   c.Limits.parse,
		"data":     keys.Word(&c.Data),
		"log":      func(n *yaml.Node) error { return c.Log.parse(n, f) },
		"pool":     func(n *yaml.Node) error { return keys.Mapping(n, keys.Map{"first": keys.Word(&c.PoolFirst)}) },
		"tables":   keys.List(c.parseRegistered),
		"sources":  keys.List(func(n *yaml.Node) error { return c.parseSource(n, f, connectors) }),
		"targets":  keys.List(func(n *yaml.Node) error { return c.parseTarget(n, f, connectors) }),
	})
	if err != nil {
		return Config{}, err
	}
	c.Data = f.Resolve(c.Data)
	return c, c.check()
}

// LogDir returns the folder of the embedded log.
func (c *Config) LogDir() string { return filepath.Join(c.Data, LogFolder) }

// LogFolder is where the embedded log lies within the data folder.
const LogFolder = "log"

// check looks at what needs the whole config.
func (c *Config) check() error {
	if c.Log.OnKafka() && c.PoolFirst != "" {
		return errors.New("the nodes of a pool each keep a log of their own, so pool does not go with a kafka:// url")
	}
	if c.Log.Addr != "" && (c.Tables != nil || c.PoolFirst != "") {
		return errors.New("tables and pool belong in the config of the daemon that keeps the log, not beside log.url")
	}
	if c.Log.Addr != "" && len(c.Sources) > 0 {
		return errors.New("sources belong in the config of the daemon that keeps the log, not beside log.url")
	}
	if on := c.Listeners(); c.Log.Addr != "" && len(on) > 0 {
		return fmt.Errorf("%s belongs in the config of the daemon that keeps the log, not beside log.url", on[0].Key)
	}
	for _, s := range c.Sources {
		if slices.Contains(s.Places(), c.Log.Kafka.String()) {
			return fmt.Errorf("source %q is the topic of the log itself", s.Name)
		}
	}
	for _, t := range c.Targets {
		if err := cmp.Or(c.checkAgainstSources(t), c.checkAgainstLog(t)); err != nil {
			return err
		}
	}
	return nil
}
