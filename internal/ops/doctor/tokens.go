package doctor

import (
	"crypto/x509"
	"fmt"
	"math"
	"net"
	"os"
	"slices"

	"github.com/logplayer/logplayer/internal/base/words"
	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/connector/exam"
	"github.com/logplayer/logplayer/internal/net/secure"
)

func (e *checker) checkTokens(s exam.Report) {
	if len(e.Tokens) == 0 {
		s.OK("none, so whoever can connect has every right")
		return
	}
	readable := true
	for _, t := range e.Tokens {
		readable = checkToken(s.About("token "+t.Name), t.Secret) && readable
	}
	if _, err := e.Grants(); readable && err != nil {
		s.Failed(err, "Run doctor again")
	}
	if !slices.ContainsFunc(e.Tokens, func(t config.Token) bool { return t.Rights&secure.Admin != 0 }) {
		s.Warn("none has the right admin, so nobody can pause, move or back up anything", "Add a token with `rights: [read, admin]`")
	}
}

// checkCredentials checks what the daemon shows to a server. Files that several share are
// reported under the first.
func (e *checker) checkCredentials(s exam.Report, addr string, c secure.Credentials) {
	files := c.TLS
	files.ServerName = ""
	if files.On && !e.seen[files] {
		checkTLS(s, files, x509.ExtKeyUsageClientAuth)
	}
	if c.Token != (secure.Secret{}) && !e.seen[c.Token] {
		checkToken(s, c.Token)
	}
	e.seen[files], e.seen[c.Token] = true, true
	if host, _, _ := net.SplitHostPort(addr); !c.TLS.On && host != "" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		s.Warn("entries and any token travel to or from "+host+" unencrypted", "Unless the network is private, serve TLS there and set `tls` here")
	}
}

// checkToken reports whether the daemon would accept a token.
func checkToken(s exam.Report, secret secure.Secret) bool {
	token, err := secret.Read()
	switch {
	case err != nil && secret.Env != "" && os.Getenv(secret.Env) == "":
		s.Fault("the variable "+secret.Env+" is not set", "Set it for doctor as it is set for the daemon")
	case err != nil:
		s.Failed(err, "Make the file, so that only this user can read it: (umask 077; openssl rand -hex 32 > "+words.Arg(secret.File)+")")
	case guessable(token):
		s.Warn("the token looks easy to guess", "Make a random one: openssl rand -hex 32")
	default:
		s.OK("the token can be read, and is long and varied enough")
	}
	checkPrivate(s, secret.File)
	return err == nil
}

// guessable estimates a token's entropy from how varied its characters are, which is all that a single token can show.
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

// checkPrivate warns if all users can access a secret's file. Group access is allowed, since that is how a service is
// often given a secret.
func checkPrivate(s exam.Report, path string) {
	if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o006 != 0 {
		s.Warn(fmt.Sprintf("%s is open to other users (mode %o)", path, info.Mode().Perm()), "chmod o-rwx "+words.Arg(path))
	}
}
