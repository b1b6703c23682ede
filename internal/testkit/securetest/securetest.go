// Package securetest makes certificates for tests.
package securetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"time"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

// An Authority signs certificates.
type Authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewAuthority writes the certificate of a new authority to path.crt.
func NewAuthority(path string) Authority {
	return Authority{}.issue(path, &x509.Certificate{
		Subject: pkix.Name{CommonName: "authority " + rand.Text()}, NotAfter: time.Now().AddDate(10, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
}

// Issue writes path.crt and path.key, for a server on loopback or a client, with a name and a life
// that may be over already.
func (a Authority) Issue(path, name string, life time.Duration) {
	a.issue(path, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(life),
		DNSNames: []string{name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

func (a Authority) issue(path string, template *x509.Certificate) Authority {
	key := check.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.NotBefore = time.Now().AddDate(-1, 0, 0)
	if a.key == nil {
		a = Authority{template, key}
	}
	der := check.Must(x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key))
	write(path+".key", "PRIVATE KEY", check.Must(x509.MarshalPKCS8PrivateKey(key)))
	write(path+".crt", "CERTIFICATE", der)
	return Authority{check.Must(x509.ParseCertificate(der)), key}
}

func write(path, kind string, der []byte) {
	check.Must(0, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
}
