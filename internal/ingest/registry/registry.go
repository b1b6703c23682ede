// Package registry reads values in the framing of a schema registry: a zero byte, the id of a schema in four bytes, and
// then Avro, protobuf or JSON. It asks the registry for each schema once, with the API that Confluent has defined.
package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/singleflight"

	"github.com/logplayer/logplayer/internal/base/limit"
	"github.com/logplayer/logplayer/internal/connector/keys"
)

// A URL is a registry's, and may have a user and a password. It is empty if there is no registry.
type URL string

// Parser reads the key `registry`.
func (u *URL) Parser() keys.Parser {
	return keys.URL(func(string) bool { return true }, func(text string) error {
		parsed, err := url.Parse(text)
		if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" ||
			strings.ContainsAny(text, "?#") || strings.Contains(parsed.EscapedPath(), "@") { // which may be the rest of a password
			return errors.New("expected a URL such as https://USER:PASSWORD@HOST:8081, with any special character percent-encoded")
		}
		*u = URL(strings.TrimRight(text, "/"))
		return nil
	})
}

// String has no user and no password.
func (u URL) String() string {
	parsed, err := url.Parse(string(u))
	if err != nil {
		return ""
	}
	parsed.User = nil
	return parsed.String()
}

// ErrUnavailable is wrapped by an error that is no fault of the value, which must be tried again.
var ErrUnavailable = errors.New("the schema registry cannot be read")

const (
	timeout = 10 * time.Second
	// An id that the registry does not know is asked for again after unknownFor.
	unknownFor = 5 * time.Second
	maxCached  = 1000
	// These bound one schema with all that it refers to.
	maxBytes      = 4 << 20
	maxReferences = 200
)

// A Client is safe for concurrent use.
type Client struct {
	url      URL
	http     http.Client
	fetching singleflight.Group

	mu      sync.Mutex
	schemas map[uint32]cached
}

type cached struct {
	schema *schema
	err    error
	at     time.Time
}

// New returns nil for the empty URL.
func New(u URL) *Client {
	if u == "" {
		return nil
	}
	// Schemas are asked for so seldom that no connection is worth keeping.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	return &Client{url: u, http: http.Client{Transport: transport}, schemas: map[uint32]cached{}}
}

// Check returns why the registry cannot be read, or nil.
func (c *Client) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := c.get(ctx, "/schemas/ids/1", maxBytes)
	if errors.Is(err, ErrUnavailable) {
		return err
	}
	return nil
}

func (c *Client) schema(ctx context.Context, id uint32) (*schema, error) {
	c.mu.Lock()
	known, isKnown := c.schemas[id]
	c.mu.Unlock()
	if isKnown && (known.err == nil || time.Since(known.at) < unknownFor) {
		return known.schema, known.err
	}
	fetched, err, _ := c.fetching.Do(fmt.Sprint(id), func() (any, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		s, err := c.fetch(ctx, id)
		if !errors.Is(err, ErrUnavailable) {
			c.remember(id, cached{s, err, time.Now()})
		}
		return s, err
	})
	return fetched.(*schema), err
}

func (c *Client) remember(id uint32, found cached) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.schemas) >= maxCached {
		clear(c.schemas)
	}
	c.schemas[id] = found
}

// A document is a schema as the registry has it.
type document struct {
	Type       string `json:"schemaType"`
	Text       string `json:"schema"`
	References []struct {
		Name    string `json:"name"`
		Subject string `json:"subject"`
		Version int    `json:"version"`
	} `json:"references"`

	// name is what another document calls it.
	name string
}

func (c *Client) fetch(ctx context.Context, id uint32) (*schema, error) {
	// Each document comes after those that it refers to.
	var documents []document
	seen, room := map[string]bool{}, maxBytes
	var visit func(name, path string) error
	visit = func(name, path string) error {
		if len(seen) > maxReferences {
			return fmt.Errorf("it refers to more than %d others", maxReferences)
		}
		d, err := c.get(ctx, path, room)
		d.name, room = name, room-len(d.Text)
		for _, r := range d.References {
			if err == nil && !seen[r.Name] && d.Type != "JSON" { // which is read without its schema
				seen[r.Name] = true
				err = visit(r.Name, fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(r.Subject), r.Version))
			}
		}
		documents = append(documents, d)
		return err
	}
	if err := visit(fmt.Sprintf("schema-%d.proto", id), fmt.Sprintf("/schemas/ids/%d", id)); err != nil {
		return nil, err
	}
	return compile(documents)
}

func (c *Client) get(ctx context.Context, path string, most int) (d document, err error) {
	unavailable := func(cause error) (document, error) {
		if withURL, ok := errors.AsType[*url.Error](cause); ok {
			cause = withURL.Err
		}
		return d, fmt.Errorf("%w at %v: %w", ErrUnavailable, c.url, cause)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, string(c.url)+path, nil)
	if err != nil {
		return unavailable(err)
	}
	request.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return unavailable(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(most)+1))
	if err != nil {
		return unavailable(err)
	}
	// A 404 with none of the registry's own codes comes from a wrong URL, and says nothing about the value.
	var failure struct {
		Code int `json:"error_code"`
	}
	switch {
	case response.StatusCode == http.StatusNotFound && json.Unmarshal(body, &failure) == nil && failure.Code/100 == http.StatusNotFound:
		return d, fmt.Errorf("the registry at %v does not have it, or one that it refers to", c.url)
	case response.StatusCode != http.StatusOK:
		return unavailable(fmt.Errorf("it answers with the status %d", response.StatusCode))
	case len(body) > most:
		return d, fmt.Errorf("it is over the limit of %s", limit.Size(maxBytes))
	case json.Unmarshal(body, &d) != nil || d.Text == "":
		return unavailable(errors.New("its answer is not a schema"))
	}
	return d, nil
}
