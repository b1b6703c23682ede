package mqtt

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector/keys"
)

// A Route gives a table the topics that a filter matches.
type Route struct{ Filter, Table string }

// Routes are tried in order. With none, a topic's first level is its table.
type Routes []Route

func (routes *Routes) parseRoute(n *yaml.Node) error {
	var r Route
	err := keys.Mapping(n, keys.Map{
		"filter": keys.Text(func(s string) error { r.Filter = s; return checkFilter(s) }),
		"table":  keys.Text(func(s string) error { r.Table = s; return limit.CheckName("table", s) }),
	})
	if err != nil {
		return err
	}
	if r.Filter == "" || r.Table == "" {
		return errors.New(`each needs a filter and a table, as in {filter: "sensors/#", table: readings}`)
	}
	*routes = append(*routes, r)
	return nil
}

func checkFilter(filter string) error {
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		switch {
		case len(level) > 1 && strings.ContainsAny(level, "+#"):
			return fmt.Errorf("in %q, + and # must each be a whole level", filter)
		case level == "#" && i < len(levels)-1:
			return fmt.Errorf("in %q, # must be the last level", filter)
		}
	}
	return nil
}

func (routes Routes) tableOf(topic string) (string, error) {
	if len(routes) == 0 {
		first, _, _ := strings.Cut(topic, "/")
		if err := limit.CheckName("table", first); err != nil {
			return "", problem.Errorf("the first level of the topic %.100q is its table, and %w", topic, err).Fix("Give it a table in mqtt.topics")
		}
		return first, nil
	}
	for _, r := range routes {
		if matches(r.Filter, topic) {
			return r.Table, nil
		}
	}
	return "", fmt.Errorf("no filter in mqtt.topics matches the topic %.100q", topic)
}

// matches follows MQTT's rules: a/# matches a too, and no filter that starts with a wildcard matches a topic that starts with $.
func matches(filter, topic string) bool {
	if strings.HasPrefix(topic, "$") && !strings.HasPrefix(filter, "$") {
		return false
	}
	hasLevel := true
	for wanted := range strings.SplitSeq(filter, "/") {
		if wanted == "#" {
			return true
		} else if !hasLevel {
			return false
		}
		var level string
		level, topic, hasLevel = strings.Cut(topic, "/")
		if wanted != "+" && wanted != level {
			return false
		}
	}
	return !hasLevel
}
