package doctor

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/net/secure"
)

// expiryWarning is how long before a certificate expires doctor starts to warn of it.
const expiryWarning = 14 * 24 * time.Hour

func (e *checker) checkServerTLS(s exam.Report) {
	if !e.TLS.On {
		s.OK("off")
		return
	}
	if own := checkTLS(s, e.TLS, x509.ExtKeyUsageServerAuth); own != nil {
		checkNames(s, e.TLS.Cert, own, e.Listen, e.HTTPAddr())
	}
}

// checkTLS checks one end's files, and returns its certificate if it has one that loads.
func checkTLS(s exam.Report, files secure.TLS, use x509.ExtKeyUsage) *x509.Certificate {
	loaded, err := files.Load(exam.Quiet)
	if err != nil {
		s.Fault(err.Error(),
			"Name PEM files that this user can read: a certificate with the key that it was issued for, and the authority's certificate")
		return nil
	}
	authorities := readCertificates(files.CA)
	// A bundle works for as long as any of its certificates does.
	if len(authorities) > 0 {
		checkDates(s, files.CA, slices.MaxFunc(authorities, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }))
	}
	own := loaded.Own()
	if own == nil {
		return nil
	}
	s.OK("%s matches its key", files.Cert)
	checkPrivate(s, files.Key)
	checkDates(s, files.Cert, own)
	if len(own.ExtKeyUsage) > 0 && !slices.Contains(own.ExtKeyUsage, use) && !slices.Contains(own.ExtKeyUsage, x509.ExtKeyUsageAny) {
		name := map[x509.ExtKeyUsage]string{x509.ExtKeyUsageServerAuth: "serverAuth", x509.ExtKeyUsageClientAuth: "clientAuth"}[use]
		s.Fault(fmt.Sprintf("%s was not issued for %s, so the other end will refuse it", files.Cert, name),
			"Issue it again, with the extended key usage "+name)
	}
	if chain := readCertificates(files.Cert); len(chain) > 0 {
		checkChain(s, files, chain, authorities)
	}
	return own
}

// readCertificates returns the certificates in a file that it can parse. Loading the file has already reported any
// error that matters.
func readCertificates(path string) (certificates []*x509.Certificate) {
	text, _ := os.ReadFile(path)
	for block, rest := pem.Decode(bytes.TrimPrefix(text, []byte("\uFEFF"))); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, c)
		}
	}
	return certificates
}

func checkDates(s exam.Report, path string, c *x509.Certificate) {
	const renew = "Renew it. A daemon that runs takes the new files by itself"
	switch left := time.Until(c.NotAfter); {
	case time.Now().Before(c.NotBefore):
		s.Fault(fmt.Sprintf("%s is not valid until %s", path, c.NotBefore.Format(time.RFC3339)),
			"Check this machine's clock, or use the earlier certificate until then")
	case left < 0:
		s.Fault(fmt.Sprintf("%s ended %s ago", path, words.Seconds(-left.Seconds())), renew)
	case left < expiryWarning:
		s.Warn(fmt.Sprintf("%s ends in %s", path, words.Seconds(left.Seconds())), renew)
	default:
		s.OK("%s is valid until %s", path, c.NotAfter.Format(time.DateOnly))
	}
}

// checkChain checks a certificate's chain as far as that is possible here. The configured authority signs the other end
// and need not have signed this one, so it is used only if the chain names it as its issuer.
func checkChain(s exam.Report, files secure.TLS, chain, authorities []*x509.Certificate) {
	top := chain[0]
	for _, next := range chain[1:] {
		if top.CheckSignatureFrom(next) != nil {
			s.Warn(fmt.Sprintf("in %s, %q is not signed by the certificate after it", files.Cert, top.Subject),
				"Put the certificate first, and then each one's issuer")
			return
		}
		checkDates(s, fmt.Sprintf("%q in %s", next.Subject, files.Cert), next)
		top = next
	}
	named := slices.DeleteFunc(slices.Clone(authorities), func(a *x509.Certificate) bool { return !bytes.Equal(a.RawSubject, top.RawIssuer) })
	switch {
	case slices.ContainsFunc(named, func(a *x509.Certificate) bool { return a.Equal(top) || top.CheckSignatureFrom(a) == nil }):
		s.OK("%s is signed by the authority in %s", files.Cert, files.CA)
	case len(named) > 0:
		s.Warn(fmt.Sprintf("%s names the authority in %s as its issuer, but was signed with another key", files.Cert, files.CA),
			"If the authority was made again, issue the certificate again too")
	default:
		s.OK("%s is issued by %q, which the other end must trust", files.Cert, top.Issuer)
	}
}

func checkNames(s exam.Report, path string, c *x509.Certificate, addrs ...string) {
	names := slices.Clone(c.DNSNames)
	for _, ip := range c.IPAddresses {
		names = append(names, ip.String())
	}
	if len(names) == 0 {
		s.Fault(path+" names no host, and clients do not look at its common name",
			"Issue it again, with the hosts that clients dial as subject alternative names")
		return
	}
	has := path + " is for " + strings.Join(names, ", ")
	for _, addr := range addrs {
		host, _, _ := net.SplitHostPort(addr)
		if host != "" && !net.ParseIP(host).IsUnspecified() && c.VerifyHostname(host) != nil {
			s.Warn(has+", and not for "+host, "Issue it for that too, or have clients dial one of its names or give one with --tls-server-name")
			return
		}
	}
	s.OK("%s", has)
}
