// Package pg is what the PostgreSQL source and target share: URLs, table names, and rows as JSON.
package pg

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A URL says how to reach a database. It prints without its password, and compares with ==.
type URL struct{ text, user, place string }

// IsURL tells whether a text has one of PostgreSQL's schemes.
func IsURL(text string) bool {
	return strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://")
}

// ParseURL reads a URL as libpq does. Its errors do not repeat it.
func ParseURL(text string) (URL, error) {
	u := URL{text: text}
	config, err := u.Config()
	if err != nil {
		return URL{}, err
	}
	hosts := net.JoinHostPort(config.Host, fmt.Sprint(config.Port))
	for _, other := range config.Fallbacks {
		if host := net.JoinHostPort(other.Host, fmt.Sprint(other.Port)); !strings.HasSuffix(hosts, host) {
			hosts += "," + host
		}
	}
	u.user, u.place = url.User(config.User).String(), hosts+"/"+cmp.Or(config.Database, config.User)
	return u, nil
}

func (u URL) String() string { return "postgres://" + u.user + "@" + u.place }

// SameDatabase tells whether two URLs plainly lead to one database, as whatever user.
func (u URL) SameDatabase(other URL) bool { return u.place == other.place }

// settings fix the text form of every value, whatever the server's defaults are.
var settings = map[string]string{
	"client_encoding": "UTF8", "standard_conforming_strings": "on", "DateStyle": "ISO", "IntervalStyle": "postgres",
	"TimeZone": "UTC", "extra_float_digits": "3", "bytea_output": "hex", "lc_monetary": "C", "xmloption": "content", "array_nulls": "on",
	// Off makes a policy an error. On, it would hide rows.
	"row_security": "off", "statement_timeout": "0",
}

const connectTimeout = 10 * time.Second

// Config returns a fresh config. It reads the URL's password file and certificates, so they can rotate.
func (u URL) Config() (*pgx.ConnConfig, error) {
	const expected = "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any of :/?#@% in the password percent-encoded"
	_, rest, _ := strings.Cut(u.text, "://")
	place, _, _ := strings.Cut(rest, "?")
	// A / or ? in a password would turn the rest of it into a host or database, which get shown.
	if at := strings.IndexAny(place, "/#"); !IsURL(u.text) || at >= 0 && strings.Contains(place[at:], "@") ||
		!strings.Contains(place, "/") && strings.Contains(rest[len(place):], "@") {
		return nil, errors.New("it is not a PostgreSQL URL: " + expected)
	}
	config, err := pgx.ParseConfig(u.text)
	if err != nil {
		if _, bad := errors.AsType[*url.Error](err); !bad {
			if _, cause, ok := strings.Cut(err.Error(), "`: "); ok && !strings.Contains(cause, "as URL") {
				return nil, fmt.Errorf("the PostgreSQL URL cannot be used: %s", cause)
			}
		}
		return nil, errors.New("the PostgreSQL URL is malformed: " + expected)
	}
	maps.Copy(config.RuntimeParams, settings)
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "logplayer"
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	config.DialFunc = (&net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3}}).DialContext
	return config, nil
}

// Code returns the SQLSTATE of an error from the server, or "".
func Code(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// Plain returns an error as one line for people. It still wraps the original.
func Plain(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		told := strings.TrimSpace(e.Message + ". " + e.Detail)
		text = strings.Replace(text, e.Error(), strings.TrimSuffix(told, "."), 1)
	}
	if e, ok := errors.AsType[*pgconn.ConnectError](err); ok { // it has a line for each try
		lines := strings.Split(text, "\n")
		text = lines[len(lines)-1]
		for _, before := range []string{"`: ", "dial error: ", "server error: "} {
			if _, after, ok := strings.Cut(text, before); ok {
				text = after
			}
		}
		text = fmt.Sprintf("cannot connect to PostgreSQL as %q: %s", e.Config.User, strings.TrimSpace(text))
	}
	return plain{text, err}
}

type plain struct {
	text string
	err  error
}

func (p plain) Error() string { return p.text }
func (p plain) Unwrap() error { return p.err }
