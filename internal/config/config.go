// Package config reads the daemon's config file.
package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/pg"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/secure"
	"github.com/logplayer/logplayer/internal/source"
	"github.com/logplayer/logplayer/internal/target"
	"github.com/logplayer/logplayer/internal/words"
	"github.com/logplayer/logplayer/span"
)

// The default addresses.
const (
	DefaultListen = "127.0.0.1:7600"
	DefaultHTTP   = "127.0.0.1:7601"
)

const (
	maxFileBytes = 4 << 20

	defaultCommitInterval = 400 * time.Millisecond
	// maxCommitInterval is well within the time for which the player lets a store owe an answer.
	maxCommitInterval = 20 * time.Second
)

// Config is what a daemon is told. Its paths are ready to use from the working directory.
type Config struct {
	Listen   string
	HTTP     string
	Insecure bool
	TLS      secure.TLS
	Tokens   []Token
	Limits   Limits
	Data     string
	Log      Log
	// PoolFirst is the name of the log that takes a pool's named producers.
	PoolFirst string
	Tables    []Table
	Sources   []source.Config
	Targets   []Target
}

// Target is one item of `targets`.
type Target struct {
	Name string
	URL  target.URL
	target.Settings
	Selector span.Selector
	Hold     bool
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

// Load reads a config file. An error names its line.
func Load(path string) (Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return Config{}, err
	}
	defer file.Close()
	c, err := Parse(file, filepath.Dir(path))
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// Parse reads a config whose relative paths start at dir.
func Parse(r io.Reader, dir string) (Config, error) {
	root, err := document(r)
	if err != nil {
		return Config{}, err
	}
	c, f := Default(), folder(dir)
	err = mapping(root, keys{
		"listen":   address(&c.Listen),
		"http":     address(&c.HTTP),
		"insecure": boolean(&c.Insecure),
		"tls":      f.serverTLS(&c.TLS),
		"tokens":   list(func(n *yaml.Node) error { return c.parseToken(n, f) }),
		"limits":   c.Limits.parse,
		"data":     word(&c.Data),
		"log":      func(n *yaml.Node) error { return c.Log.parse(n, f) },
		"pool":     func(n *yaml.Node) error { return mapping(n, keys{"first": word(&c.PoolFirst)}) },
		"tables":   list(c.parseRegistered),
		"sources":  list(c.parseSource),
		"targets":  list(func(n *yaml.Node) error { return c.parseTarget(n, f) }),
	})
	if err != nil {
		return Config{}, err
	}
	c.Data = f.resolve(c.Data)
	return c, c.checkSources()
}

func word(value *string) parser { return text(func(s string) error { *value = s; return nil }) }

func address(addr *string) parser {
	return text(func(s string) error { *addr = s; return rpc.CheckAddr(s) })
}

func (c *Config) parseTarget(n *yaml.Node, f folder) error {
	t := Target{Hold: true}
	var tables []string
	var i, of uint32
	err := mapping(n, keys{
		"name":            word(&t.Name),
		"url":             text(func(s string) (err error) { t.URL, err = target.ParseURL(s, string(f)); return err }),
		"tls":             f.clientTLS(&t.Credentials.TLS),
		"token":           f.secret(&t.Credentials.Token),
		"hold":            boolean(&t.Hold),
		"commit_interval": text(t.parseInterval),
		"partition":       text(func(s string) (err error) { i, of, err = parsePartition(s); return err }),
		"tables": func(n *yaml.Node) error {
			if err := list(text(func(s string) error { tables = append(tables, s); return nil }))(n); err != nil || tables != nil {
				return err
			}
			return errors.New("the list is empty. For every table, leave the key out")
		},
	})
	if err != nil {
		return err
	}
	if t.Selector, err = span.NewSelector(tables, i, of); err != nil {
		return err
	}
	return c.addTarget(t)
}

func (t *Target) parseInterval(s string) (err error) {
	if t.CommitInterval, err = time.ParseDuration(s); err != nil || t.CommitInterval < time.Millisecond || t.CommitInterval > maxCommitInterval {
		return fmt.Errorf("%q is not a time from 1ms to %v, such as %v", s, maxCommitInterval, defaultCommitInterval)
	}
	return nil
}

func parsePartition(s string) (i, n uint32, err error) {
	left, right, _ := strings.Cut(s, "/")
	part, err1 := strconv.ParseUint(strings.TrimSpace(left), 10, 32)
	parts, err2 := strconv.ParseUint(strings.TrimSpace(right), 10, 32)
	if err1 != nil || err2 != nil || part >= parts {
		return 0, 0, fmt.Errorf("%q is not a partition: expected i/n with i from 0 to n-1, such as 0/2", s)
	}
	return uint32(part), uint32(parts), nil
}

// AddTarget adds a target to a config that is complete.
func (c *Config) AddTarget(t Target) error { return cmp.Or(c.addTarget(t), c.checkAgainstSources(t)) }

// addTarget adds a target, if it is whole and unlike the others.
func (c *Config) addTarget(t Target) error {
	if err := limit.CheckName("target", t.Name); err != nil {
		return err
	}
	if strings.HasPrefix(t.Name, "-") {
		return fmt.Errorf("commands would take the target name %q for a flag", t.Name)
	}
	if t.URL == (target.URL{}) {
		return fmt.Errorf("target %q has no url", t.Name)
	}
	if t.URL.Addr() == "" && t.Credentials != (secure.Credentials{}) {
		return fmt.Errorf("target %q is no grpc:// shard, so it takes no tls or token. PostgreSQL's go in its url, and S3's in the environment", t.Name)
	}
	if t.URL.IsDelta() {
		t.CommitInterval = cmp.Or(t.CommitInterval, defaultCommitInterval)
	} else if t.CommitInterval != 0 {
		return fmt.Errorf("target %q is no Delta table, so it commits at once and takes no commit_interval", t.Name)
	}
	for _, other := range c.Targets {
		if other.Name == t.Name {
			return fmt.Errorf("two targets are named %q", t.Name)
		}
		if other.URL.SameStore(t.URL) {
			return fmt.Errorf("targets %q and %q are both %v, and a store has one position for a log", other.Name, t.Name, t.URL)
		}
	}
	c.Targets = append(c.Targets, t)
	return nil
}

// Selectors returns those of some targets.
func Selectors(targets []Target) (selectors []span.Selector) {
	for _, t := range targets {
		selectors = append(selectors, t.Selector)
	}
	return selectors
}

// Lacks is a source.Lacking for the config's targets.
func (c *Config) Lacks(ctx context.Context, unsent map[string]pg.Unsent) map[string]error {
	const patience = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	problems := map[string]error{}
	for _, t := range c.Targets {
		taken := maps.Clone(unsent)
		maps.DeleteFunc(taken, func(table string, _ pg.Unsent) bool { return problems[table] != nil || !t.Selector.TakesTable(table) })
		if len(taken) > 0 {
			maps.Copy(problems, t.URL.Lacks(ctx, t.Name, taken))
		}
	}
	return problems
}
