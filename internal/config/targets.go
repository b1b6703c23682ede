package config

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/span"
)

// Target is one item of `targets`.
type Target struct {
	Name string
	connector.Target
	Selector span.Selector
	Hold     bool
	// Repairs is `repair: auto`.
	Repairs bool
}

// parseTarget reads the URL first, since its connector says which other keys there may be.
func (c *Config) parseTarget(n *yaml.Node, f keys.Folder, connectors connector.Table) error {
	t := Target{Hold: true}
	var tables []string
	var i, of uint32
	known := keys.Map{
		"name":      keys.Word(&t.Name),
		"url":       keys.Ignore,
		"repair":    keys.Text(t.parseRepair),
		"hold":      keys.Boolean(&t.Hold),
		"partition": keys.Text(func(s string) (err error) { i, of, err = parsePartition(s); return err }),
		"tables": func(n *yaml.Node) error {
			if err := keys.List(keys.Text(func(s string) error { tables = append(tables, s); return nil }))(n); err != nil || tables != nil {
				return err
			}
			return problem.Errorf("the list is empty").Fix("For every table, leave the key out")
		},
	}
	err := keys.Peek(n, "url", keys.URL(connectors.HasLogin, func(url string) (err error) {
		var own keys.Map
		t.Target, own, err = connectors.Target(url, f)
		maps.Copy(known, own)
		_, t.Repairs = t.Target.(connector.ChangeLog)
		return err
	}))
	if err == nil {
		err = keys.Mapping(n, known)
	}
	if validator, ok := t.Target.(connector.Validator); ok && err == nil {
		err = validator.Validate()
	}
	if err == nil {
		t.Selector, err = span.NewSelector(tables, i, of)
	}
	if err != nil {
		return err
	}
	return c.addTarget(t)
}

func (t *Target) parseRepair(s string) error {
	if s != "auto" && s != "manual" {
		return fmt.Errorf("%q is neither auto nor manual", s)
	}
	t.Repairs = s == "auto"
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

// AddTarget adds a target with no other keys to a config that is complete.
func (c *Config) AddTarget(name, url string, connectors connector.Table) (err error) {
	t := Target{Name: name, Hold: true}
	t.Target, _, err = connectors.Target(url, ".")
	if err != nil {
		return err
	}
	_, t.Repairs = t.Target.(connector.ChangeLog)
	return cmp.Or(c.addTarget(t), c.checkAgainstSources(t), c.checkAgainstLog(t))
}

// addTarget adds a target, if it is whole and unlike the others.
func (c *Config) addTarget(t Target) error {
	if err := limit.CheckName("target", t.Name); err != nil {
		return err
	}
	if strings.HasPrefix(t.Name, "-") {
		return fmt.Errorf("commands would take the target name %q for a flag", t.Name)
	}
	if t.Target == nil {
		return fmt.Errorf("target %q has no url", t.Name)
	}
	for _, other := range c.Targets {
		if other.Name == t.Name {
			return fmt.Errorf("two targets are named %q", t.Name)
		}
		if connector.SamePlace(other, t) {
			return fmt.Errorf("targets %q and %q are both %v, and a store has one position for a log", other.Name, t.Name, t.Target)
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

// checkAgainstLog refuses a target that keeps its position in the log, on a daemon that never writes that.
func (c *Config) checkAgainstLog(t Target) error {
	if connector.IsAtLeastOnce(t.Target) && (c.Log.Addr != "" || c.Log.PlaysOnly) {
		return problem.Errorf("target %q keeps its position in the log, which this daemon only plays", t.Name).
			Fix("Move it to the config of the daemon that writes the log")
	}
	return nil
}

// AtLeastOnce returns the names of the targets that are a connector.AtLeastOnce, by their places.
func (c *Config) AtLeastOnce() map[string]string {
	names := map[string]string{}
	for _, t := range c.Targets {
		if connector.IsAtLeastOnce(t.Target) {
			names[t.Places()[0]] = t.Name
		}
	}
	return names
}
