package doctor

import (
	"crypto/x509"
	"fmt"
	"math"
	"net"
	"os"
	"slices"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/secure"
	"github.com/logplayer/logplayer/internal/words"
)

func (e *exam) checkTokens(s subject) {
	if len(e.Tokens) == 0 {
		s.ok("none, so whoever can connect has every right")
		return
	}
	readable := true
	for _, t := range e.Tokens {
		readable = checkToken(subject{"token " + t.Name, s.found}, t.Secret) && readable
	}
	if _, err := e.Grants(); readable && err != nil {
		s.failed(err, "Run doctor again")
	}
	if !slices.ContainsFunc(e.Tokens, func(t config.Token) bool { return t.Rights&secure.Admin != 0 }) {
		s.warn("none has the right admin, so nobody can pause, move or back up anything", "Add a token with `rights: [read, admin]`")
	}
}

// checkCredentials checks what the daemon shows to a server. Files that several share are
// reported under the first.
func (e *exam) checkCredentials(s subject, addr string, c secure.Credentials) {
	files := c.TLS
	if files.ServerName = ""; files.On && !e.seen[files] {
		checkTLS(s, files, x509.ExtKeyUsageClientAuth)
	}
	if c.Token != (secure.Secret{}) && !e.seen[c.Token] {
		checkToken(s, c.Token)
	}
	e.seen[files], e.seen[c.Token] = true, true
	if host, _, _ := net.SplitHostPort(addr); !c.TLS.On && host != "" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		s.warn("entries and any token travel to or from "+host+" unencrypted", "Unless the network is private, serve TLS there and set `tls` here")
	}
}

// checkToken tells whether the daemon would take a token.
func checkToken(s subject, secret secure.Secret) bool {
	token, err := secret.Read()
	switch {
	case err != nil && secret.Env != "" && os.Getenv(secret.Env) == "":
		s.fault("the variable "+secret.Env+" is not set", "Set it for doctor as it is set for the daemon")
	case err != nil:
		s.failed(err, "Make the file, so that only this user can read it: (umask 077; openssl rand -hex 32 > "+words.Arg(secret.File)+")")
	case guessable(token):
		s.warn("the token looks easy to guess", "Make a random one: openssl rand -hex 32")
	default:
		s.ok("the token can be read, and is long and varied enough")
	}
	checkPrivate(s, secret.File)
	return err == nil
}

// guessable goes by how varied the characters are, which is all that one token can show.
func guessable(token string) bool {
	counts := map[rune]float64{}
	for _, r := range token {
		counts[r]++
	}
	var bits float64
	for _, n := range counts {
		bits += n * math.Log2(float64(len(token))/n)
	}
	return len(counts) < 8 || bits < 64
}

// checkPrivate allows a group, which is how a secret is often given to a service.
func checkPrivate(s subject, path string) {
	if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o006 != 0 {
		s.warn(fmt.Sprintf("%s is open to other users (mode %o)", path, info.Mode().Perm()), "chmod o-rwx "+words.Arg(path))
	}
}
