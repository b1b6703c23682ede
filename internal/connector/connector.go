// Package connector says what a source and a target must offer. It is all that the rest of LogPlayer knows of
// them: a connector shows what else it can do through optional interfaces, and no code asks which kind it is.
//
// docs/contributing.md shows how to add one.
package connector

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/net/rpc"
)

// A Connector is one kind of store, as a source, as a target or as both.
//
// Each of its functions is given the item's URL, and returns a value together with the other keys that the item
// may have. The config fills in those keys, and nothing changes the value after that. On a reload, two values that
// are deeply equal count as the same. An error must not repeat a part of the URL that may be a secret.
type Connector struct {
	// Form shows in messages how the URL is written, such as bolt://DIR. It is empty for a second spelling of a scheme.
	Form string
	// HasLogin means that the URL may have a user and a password, in which variables are then percent-encoded.
	HasLogin bool
	Target   func(url string, folder keys.Folder) (Target, keys.Map, error)
	Source   func(name, url string, folder keys.Folder) (Source, keys.Map, error)
}

// A Table maps URL schemes to connectors.
type Table map[string]Connector

// HasLogin reports whether a URL is of a connector that takes a user and a password in it.
func (t Table) HasLogin(url string) bool { return t.of(url).HasLogin }

func (t Table) of(url string) Connector {
	scheme, place, _ := strings.Cut(url, "://")
	if place == "" {
		return Connector{}
	}
	return t[scheme]
}

// Target reads a target's URL.
func (t Table) Target(url string, folder keys.Folder) (Target, keys.Map, error) {
	if parse := t.of(url).Target; parse != nil {
		return parse(url, folder)
	}
	return nil, nil, t.unknown(url, "target", func(c Connector) bool { return c.Target != nil })
}

// Source reads the URL of the source with a name.
func (t Table) Source(name, url string, folder keys.Folder) (Source, keys.Map, error) {
	if parse := t.of(url).Source; parse != nil {
		return parse(name, url, folder)
	}
	return nil, nil, t.unknown(url, "source", func(c Connector) bool { return c.Source != nil })
}

func (t Table) unknown(url, role string, hasRole func(Connector) bool) error {
	var forms []string
	for _, scheme := range slices.Sorted(maps.Keys(t)) {
		if c := t[scheme]; hasRole(c) && c.Form != "" {
			forms = append(forms, c.Form)
		}
	}
	if last := len(forms) - 1; last > 0 {
		forms = []string{strings.Join(forms[:last], ", "), forms[last]}
	}
	return fmt.Errorf("%q is not a %s URL: expected %s", rpc.Redact(url), role, strings.Join(forms, " or "))
}

// An Endpoint is a source or a target as a config describes it. It holds no connection.
type Endpoint interface {
	// String returns the URL as people are shown it, with no secret.
	String() string
	// Places names the store in each way that its URL does. Endpoints that share a place are one store.
	Places() []string
}

// An Identifier is an endpoint that can ask its server which store it is, by whatever name that was reached.
type Identifier interface {
	Identify(ctx context.Context) (string, error)
}

// SamePlace reports whether two endpoints plainly are one store.
func SamePlace(a, b Endpoint) bool {
	places := a.Places()
	return slices.ContainsFunc(b.Places(), func(place string) bool { return slices.Contains(places, place) })
}

// Reaches reports whether a target plainly puts a table's mutations where an endpoint is. One whose URL has {table} does
// so if that, filled in, is among the endpoint's places.
func Reaches(t Target, table string, e Endpoint) bool {
	return slices.ContainsFunc(t.Places(), func(place string) bool {
		return slices.Contains(e.Places(), strings.ReplaceAll(place, "{table}", table))
	})
}
