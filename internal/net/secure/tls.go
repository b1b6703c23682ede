package secure

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// TLS names the PEM files of one end of a connection. The zero TLS is no encryption.
type TLS struct {
	On        bool
	Cert, Key string
	// CA signs the other end. Without it, a client trusts the system's authorities, and a server
	// asks for no certificate.
	CA string
	// ServerName is what a client expects in the server's certificate, if not the host it dials.
	ServerName string
}

// Certificates holds the contents of the files that a TLS names. They are read again for each handshake, so that they
// can rotate.
type Certificates struct {
	files  TLS
	logger *slog.Logger

	mu     sync.Mutex
	seen   [][]byte // the contents that were last parsed, or failed to
	loaded parsedFiles
}

type parsedFiles struct {
	own         []tls.Certificate // none or one
	authorities *x509.CertPool
}

// Load reads the files. From then on, files that cannot be used are reported to the logger, and
// the last good ones stay in use: a rotation seldom replaces a certificate and its key at once.
func (t TLS) Load(logger *slog.Logger) (*Certificates, error) {
	c := &Certificates{files: t, logger: logger}
	contents, err := t.read()
	if err == nil {
		c.seen = contents
		c.loaded, err = t.parse(contents)
	}
	return c, err
}

func (t TLS) read() (contents [][]byte, err error) {
	contents = make([][]byte, 3)
	for i, path := range []string{t.Cert, t.Key, t.CA} {
		if path != "" {
			contents[i], err = readText(path)
			if err != nil {
				return nil, fmt.Errorf("cannot read a TLS file: %w", err)
			}
		}
	}
	return contents, nil
}

func (t TLS) parse(contents [][]byte) (m parsedFiles, err error) {
	if (t.Cert == "") != (t.Key == "") {
		return m, errors.New("a TLS certificate and its key must be given together")
	}
	if t.Cert != "" {
		own, err := tls.X509KeyPair(contents[0], contents[1])
		if err != nil {
			return m, fmt.Errorf("%s and %s are not a PEM certificate and its unencrypted key: %w", t.Cert, t.Key, err)
		}
		m.own = []tls.Certificate{own}
	}
	if t.CA != "" {
		m.authorities = x509.NewCertPool()
		if !m.authorities.AppendCertsFromPEM(contents[2]) {
			return m, fmt.Errorf("%s holds no PEM certificate", t.CA)
		}
	}
	return m, nil
}

func (c *Certificates) current() parsedFiles {
	c.mu.Lock()
	defer c.mu.Unlock()
	contents, err := c.files.read()
	if slices.EqualFunc(contents, c.seen, bytes.Equal) {
		return c.loaded
	}
	c.seen = contents
	var next parsedFiles
	if err == nil {
		next, err = c.files.parse(contents)
	}
	if err != nil {
		c.logger.Warn("keeping the certificates in use", "error", err)
		return c.loaded
	}
	c.logger.Info("certificates reloaded", "file", cmp.Or(c.files.Cert, c.files.CA))
	c.loaded = next
	return next
}

// Own returns this end's present certificate, or nil.
func (c *Certificates) Own() *x509.Certificate {
	if own := c.current().own; own != nil {
		return own[0].Leaf
	}
	return nil
}

// Expiry returns when this end's present certificate ends, or the zero time.
func (c *Certificates) Expiry() time.Time {
	if own := c.Own(); own != nil {
		return own.NotAfter
	}
	return time.Time{}
}

// Server returns a server's config. If there is a CA, clients are asked for a certificate by the rule.
func (c *Certificates) Server(rule tls.ClientAuthType) *tls.Config {
	if c.files.CA == "" {
		rule = tls.NoClientCert
	}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		m := c.current()
		// A resumed session would let a client in on an authority that has been rotated out.
		return &tls.Config{Certificates: m.own, ClientCAs: m.authorities, ClientAuth: rule, SessionTicketsDisabled: true}, nil
	}}
}

// Client returns a client's config, with the files as they are now.
func (c *Certificates) Client() *tls.Config {
	m := c.current()
	config := &tls.Config{RootCAs: m.authorities, ServerName: c.files.ServerName}
	if m.own != nil {
		// Sent even if the server lists other authorities, so that it says what is wrong with it.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &m.own[0], nil }
	}
	return config
}
