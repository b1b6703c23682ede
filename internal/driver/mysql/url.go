// Package mysql is what the source and the target for MySQL and MariaDB share: URLs, connections, names and types.
package mysql

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// A URL says how to reach a database. It prints without its password, and compares with ==.
type URL struct {
	User, Database string
	// Hosts has addresses with commas between, which are tried in order.
	Hosts string

	password, socket    string
	mode, ca, cert, key string
}

// The values of ssl-mode, as the mysql client has them.
var modes = []string{"DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY"}

// ParseURL reads mysql://USER:PASSWORD@HOST:PORT,HOST:PORT/DATABASE, whose files resolve gives their place. Its errors do
// not repeat it.
func ParseURL(text string, resolve func(path string) string) (u URL, err error) {
	malformed := func(why string) (URL, error) {
		return URL{}, problem.Errorf("it is not a MySQL URL, since %s", why).
			Fix("Expected mysql://USER:PASSWORD@HOST:PORT/DATABASE, with any of /?#@%% in the password percent-encoded")
	}
	_, rest, _ := strings.Cut(text, "://")
	authority, path, _ := strings.Cut(rest, "/")
	at := strings.LastIndexByte(authority, '@')
	parsed, err := url.Parse("mysql://" + authority[:at+1] + "host/" + path)
	if err != nil || parsed.Fragment != "" || strings.Contains(path, "@") && at < 0 {
		return malformed("it has a character that is out of place")
	}
	u.User, u.Database = parsed.User.Username(), parsed.Path[1:]
	u.password, _ = parsed.User.Password()
	if u.User == "" || u.Database == "" || strings.Contains(parsed.EscapedPath()[1:], "/") {
		return malformed("it lacks a user or a database")
	}
	var hosts []string
	for host := range strings.SplitSeq(authority[at+1:], ",") {
		one, err := url.Parse("mysql://" + host)
		if err != nil || one.Hostname() == "" {
			return malformed("a host is not HOST:PORT")
		}
		hosts = append(hosts, net.JoinHostPort(one.Hostname(), cmp.Or(one.Port(), "3306")))
	}
	u.Hosts = strings.Join(hosts, ",")
	query, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return malformed("its parameters are malformed")
	}
	return u, u.takeParameters(query, resolve)
}

func (u *URL) takeParameters(query url.Values, resolve func(string) string) error {
	files := map[string]*string{"socket": &u.socket, "ssl-ca": &u.ca, "ssl-cert": &u.cert, "ssl-key": &u.key}
	for name := range query {
		if file := files[name]; file != nil {
			*file = resolve(query.Get(name))
		} else if name != "ssl-mode" {
			return fmt.Errorf("a MySQL URL has no parameter %.20q: there are ssl-mode, ssl-ca, ssl-cert, ssl-key and socket", name)
		}
	}
	u.mode = strings.ToUpper(query.Get("ssl-mode"))
	if u.mode == "" && u.ca != "" {
		u.mode = "VERIFY_CA"
	}
	u.mode = cmp.Or(u.mode, "PREFERRED")
	if !slices.Contains(modes, u.mode) {
		return fmt.Errorf("ssl-mode must be one of %s", strings.Join(modes, ", "))
	}
	return nil
}

func (u URL) String() string {
	return "mysql://" + url.User(u.User).String() + "@" + u.Hosts + "/" + url.PathEscape(u.Database)
}

// Places names the database at each of its hosts, as whatever user.
func (u URL) Places() (places []string) {
	for host := range strings.SplitSeq(cmp.Or(u.socket, u.Hosts), ",") {
		places = append(places, "mysql://"+host+"/"+u.Database)
	}
	return places
}

// Identify asks the server which database this is, by whatever name it was reached.
func (u URL) Identify(ctx context.Context) (string, error) {
	conn, err := u.Connect(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	server, err := conn.ServerID(ctx)
	return "mysql:" + server + "/" + u.Database, err
}

// tlsConfig reads the files anew, so that they can rotate. It returns nil for no TLS.
func (u URL) tlsConfig(addr string) (*tls.Config, error) {
	if u.mode == "DISABLED" || u.mode == "PREFERRED" && u.socket != "" {
		return nil, nil
	}
	host, _, _ := net.SplitHostPort(addr)
	config := &tls.Config{ServerName: host, InsecureSkipVerify: u.mode != "VERIFY_IDENTITY"}
	if u.ca != "" {
		pem, err := os.ReadFile(u.ca)
		config.RootCAs = x509.NewCertPool()
		if err != nil || !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ssl-ca: %w", cmp.Or(err, errors.New("it has no certificate")))
		}
	}
	if u.cert != "" || u.key != "" {
		own, err := tls.LoadX509KeyPair(u.cert, u.key)
		if err != nil {
			return nil, fmt.Errorf("ssl-cert and ssl-key: %w", err)
		}
		config.Certificates = []tls.Certificate{own}
	}
	if u.mode == "VERIFY_CA" {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	}
	return config, nil
}
