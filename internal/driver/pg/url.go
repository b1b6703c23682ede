// Package pg is what the PostgreSQL source and target share: URLs, table names, and rows as JSON.
package pg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A URL says how to reach a database. It prints without its password, and compares with ==.
type URL struct{ text, user, hosts, database string }

// IsURL reports whether a text has one of PostgreSQL's schemes.
func IsURL(text string) bool {
	return strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://")
}

// ParseURL reads a URL as libpq does. Its errors do not repeat it.
func ParseURL(text string) (URL, error) {
	u := URL{text: text}
	config, err := u.Config(nil)
	if err != nil {
		return URL{}, err
	}
	hosts := []string{net.JoinHostPort(config.Host, fmt.Sprint(config.Port))}
	for _, other := range config.Fallbacks {
		hosts = append(hosts, net.JoinHostPort(other.Host, fmt.Sprint(other.Port)))
	}
	u.user, u.database = url.User(config.User).String(), cmp.Or(config.Database, config.User)
	u.hosts = strings.Join(slices.Compact(hosts), ",") // a host is there twice if it is tried with and without TLS
	return u, nil
}

func (u URL) String() string { return "postgres://" + u.user + "@" + u.hosts + "/" + u.database }

// Database returns the name of the database.
func (u URL) Database() string { return u.database }

// Places names the database at each of its hosts, as whatever user.
func (u URL) Places() (places []string) {
	for host := range strings.SplitSeq(u.hosts, ",") {
		places = append(places, "postgres://"+host+"/"+u.database)
	}
	return places
}

// Parameter returns the value that the URL gives one of the server's parameters, or "".
func (u URL) Parameter(name string) string {
	config, err := parse(u.text)
	if err != nil {
		return "" // Config reports it
	}
	return config.RuntimeParams[name]
}

// Settings are values of a session's parameters, by name in lower case.
type Settings map[string]string

// fixedSettings fix the text form of every value.
var fixedSettings = Settings{
	"client_encoding": "UTF8", "standard_conforming_strings": "on", "datestyle": "ISO, MDY", "intervalstyle": "postgres",
	"timezone": "UTC", "extra_float_digits": "3", "bytea_output": "hex", "lc_monetary": "C", "xmloption": "content",
	"array_nulls": "on", "quote_all_identifiers": "off",
	// Off makes a policy an error. On, it would hide rows.
	"row_security": "off", "statement_timeout": "0",
}

const connectTimeout = 10 * time.Second

// Config returns a fresh config. It reads the URL's password file and certificates, so they can rotate.
//
// The session gets the fixed settings and the caller's own once it is connected. So they win over the
// environment, the URL and every default, and pass through a pooler, which would refuse them at start-up.
func (u URL) Config(own Settings) (*pgx.ConnConfig, error) {
	config, err := parse(u.text)
	if err != nil {
		return nil, err
	}
	if err := takeClientParameters(&config.Config); err != nil {
		return nil, fmt.Errorf("the PostgreSQL URL cannot be used: %w", err)
	}
	settings := maps.Clone(fixedSettings)
	maps.Copy(settings, own)
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool { return settings[strings.ToLower(name)] != "" })
	config.RuntimeParams["client_encoding"] = "UTF8" // for errors during start-up
	config.AfterConnect = settings.apply
	hideAfterPassword(&config.Config, u.text)
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	return config, nil
}

// hideAfterPassword keeps the server from quoting a parameter that follows `password=`. It may be the rest
// of a password with an & in it.
func hideAfterPassword(config *pgconn.Config, text string) {
	const undefinedObject = "42704"
	_, rest, _ := strings.Cut(text, "password=")
	next := config.OnPgError
	config.OnPgError = func(conn *pgconn.PgConn, e *pgconn.PgError) bool {
		quoted := strings.Split(e.Message, `"`)
		if e.Code == undefinedObject && len(quoted) == 3 && strings.Contains(rest, "&"+quoted[1]) {
			e.Message = "the server does not know a parameter that follows the URL's password. Write an & in a password as %26"
		}
		return next(conn, e)
	}
}

func (s Settings) apply(ctx context.Context, conn *pgconn.PgConn) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	var statements strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s)) {
		fmt.Fprintf(&statements, "SET %s = %s;", name, Literal(s[name]))
	}
	return conn.Exec(ctx, statements.String()).Close()
}

// Literal returns a string constant for a statement, whatever standard_conforming_strings is.
func Literal(text string) string {
	return "E'" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(text) + "'"
}

const expectedURL = "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any of :/?#@%& in the password percent-encoded"

func parse(text string) (*pgx.ConnConfig, error) {
	if !IsURL(text) || hidesPassword(text) {
		return nil, errors.New("it is not a PostgreSQL URL: " + expectedURL)
	}
	config, err := pgx.ParseConfig(text)
	if err == nil && config.Password == "" && strings.ContainsAny(config.User, ":;") { // the user is shown
		return nil, errors.New("its user's name seems to have the password in it: " + expectedURL)
	}
	if err == nil {
		return config, nil
	}
	// The library quotes the URL, and then gives the cause.
	if at := strings.LastIndex(err.Error(), "`: "); at >= 0 && !strings.Contains(err.Error(), "failed to parse as URL") {
		return nil, fmt.Errorf("the PostgreSQL URL cannot be used: %s", err.Error()[at+len("`: "):])
	}
	return nil, errors.New("the PostgreSQL URL is malformed: " + expectedURL)
}

// hidesPassword reports whether some of a password might be read as a host, a database or a
// parameter's name, all of which get shown.
func hidesPassword(text string) bool {
	_, rest, _ := strings.Cut(text, "://")
	place, query, _ := strings.Cut(rest, "?")
	authority, database, hasPath := strings.Cut(place, "/")
	hosts := authority[strings.Index(authority, "@")+1:]
	return strings.ContainsAny(hosts, "@#;= ") || strings.Contains(database, "@") || strings.Contains(strings.ToLower(database), "password=") ||
		strings.Contains(authority, "#") || !hasPath && strings.Contains(query, "@")
}

// libpqKeys are the parameters of a URL that PostgreSQL's own programs take. They refuse any other.
var libpqKeys = strings.Fields(`host hostaddr port dbname user passfile channel_binding connect_timeout application_name keepalives keepalives_idle
	keepalives_interval keepalives_count tcp_user_timeout gssencmode sslmode sslnegotiation sslcert sslkey sslrootcert sslsni krbsrvname service
	require_auth target_session_attrs`)

var passwordInURL = regexp.MustCompile(`^([a-z]+://[^:/?@]*):[^/?@]*@`)

// ForProgram returns the URL for one of PostgreSQL's own programs, and what that needs in its environment. The
// password is there, since every user can read a command line.
func (u URL) ForProgram() (address string, environment []string, err error) {
	config, err := parse(u.text)
	if err != nil {
		return "", nil, err
	}
	place, query, _ := strings.Cut(passwordInURL.ReplaceAllString(u.text, "$1@"), "?")
	kept := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		key, _, _ := strings.Cut(pair, "=")
		return !slices.Contains(libpqKeys, key)
	})
	return place + "?" + strings.Join(kept, "&"), []string{"PGPASSWORD=" + config.Password, "PGOPTIONS=-c standard_conforming_strings=on"}, nil
}

// Version returns the major version of a connection's server.
func Version(conn *pgconn.PgConn) (major int) {
	_, _ = fmt.Sscanf(conn.ParameterStatus("server_version"), "%d", &major) // it starts with a number
	return major
}
