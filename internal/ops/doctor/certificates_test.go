package doctor

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"testing"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

type issued struct {
	*x509.Certificate
	key ed25519.PrivateKey
}

func TestCertificates(t *testing.T) {
	dir := t.TempDir()
	// issue writes NAME.crt and NAME.key. The zero signer makes an authority, always of the same name.
	issue := func(name string, signer issued, change func(*x509.Certificate)) issued {
		c := issued{&x509.Certificate{
			Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(year), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		}, ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize])}
		change(c.Certificate)
		if signer.key == nil {
			c.Subject.CommonName, c.IsCA, c.BasicConstraintsValid, signer = "authority", true, true, c
		}
		der := check.Must(x509.CreateCertificate(rand.Reader, c.Certificate, signer.Certificate, c.key.Public(), signer.key))
		write(dir+"/"+name+".crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), 0o644)
		write(dir+"/"+name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: check.Must(x509.MarshalPKCS8PrivateKey(c.key))})), 0o600)
		return c
	}
	plain := func(*x509.Certificate) {}
	ended := func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Hour) }
	authority := issue("ca", issued{}, plain)
	issue("remade", issued{}, plain)
	issue("old", issued{}, ended)
	issue("good", authority, plain)

	for want, change := range map[string]func(*x509.Certificate){
		"ok tls: .* is signed by the authority":        plain,
		"fault tls: .* ended 1h00m ago → Renew":        ended,
		"warning tls: .* ends in 2d23h → Renew":        func(c *x509.Certificate) { c.NotAfter = time.Now().Add(72 * time.Hour) },
		"fault tls: .* is not valid until":             func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) },
		"fault tls: .* names no host":                  func(c *x509.Certificate) { c.IPAddresses = nil },
		"warning tls: .* for a, and not for 127.0.0.1": func(c *x509.Certificate) { c.IPAddresses, c.DNSNames = nil, []string{"a"} },
		"fault tls: .* not issued for serverAuth":      func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} },
	} {
		issue("own", authority, change)
		examine(t, parse(dir, "tls: {cert: own.crt, key: own.key, client_ca: ca.crt}"), want, "ok tls: .* matches its key")
	}

	read := func(name string) string { return string(check.Must(os.ReadFile(dir + "/" + name))) }
	write(dir+"/open.key", read("good.key"), 0o644)
	write(dir+"/chain.crt", read("good.crt")+read("ca.crt"), 0o644)
	write(dir+"/broken.crt", read("good.crt")+read("remade.crt"), 0o644)
	write(dir+"/bundle.crt", read("old.crt")+read("ca.crt"), 0o644)
	for files, want := range map[string]string{
		"cert: good.crt, key: good.key":                         `ok tls: .* issued by "CN=authority", which the other end must trust`,
		"cert: good.crt, key: ca.key":                           "fault tls: .* does not match",
		"cert: none.crt, key: good.key":                         "fault tls: .* no such file",
		"cert: good.crt, key: open.key":                         "warning tls: .*open.key is open to other users",
		"cert: broken.crt, key: good.key":                       "warning tls: .* not signed by the certificate after it",
		"cert: chain.crt, key: good.key, client_ca: bundle.crt": "ok tls: .* is signed by the authority",
		"cert: good.crt, key: good.key, client_ca: remade.crt":  "warning tls: .* signed with another key",
		"cert: good.crt, key: good.key, client_ca: old.crt":     "fault tls: .*old.crt ended",
		"cert: good.crt, key: good.key, client_ca: good.key":    "fault tls: .* holds no PEM certificate",
	} {
		examine(t, parse(dir, "tls: {%s}", files), want)
	}

	issue("own", authority, func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} })
	examine(t, parse(dir, "log: {url: grpc://%s, tls: {cert: own.crt, key: own.key}}", freeAddr(t)), "fault log: .* not issued for clientAuth", "fault log: cannot reach")
}
