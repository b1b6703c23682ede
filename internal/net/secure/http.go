package secure

import (
	"net"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// An HTTPGuard checks HTTP requests. A health probe cannot present a certificate, so the HTTP server's handshake
// accepts clients without one, and this guard refuses them where one is needed.
type HTTPGuard struct {
	*Guard
	NeedsCertificate bool
}

// Check returns an error unless the request has one of the rights. The token may be a bearer
// token, or the password of any user, which is what a browser can send.
func (g HTTPGuard) Check(r *http.Request, needs Rights) error {
	if g.NeedsCertificate && (r.TLS == nil || len(r.TLS.VerifiedChains) == 0) {
		return g.deny(codes.PermissionDenied, "the server needs a client certificate, and was given none")
	}
	_, token, basic := r.BasicAuth()
	if !basic {
		token = bearerToken(r.Header.Get("Authorization"))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	_, err := g.check(token, needs)
	return err
}

// Require answers 401 or 403 to a request that Check refuses.
func (g HTTPGuard) Require(needs Rights, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch refusal := status.Convert(g.Check(r, needs)); refusal.Code() {
		case codes.OK:
			next.ServeHTTP(w, r)
		case codes.Unauthenticated:
			w.Header().Set("WWW-Authenticate", `Basic realm="LogPlayer: give a token as the password"`)
			http.Error(w, refusal.Message(), http.StatusUnauthorized)
		default:
			http.Error(w, refusal.Message(), http.StatusForbidden)
		}
	})
}

// OwnNamesOnly refuses a request that is addressed to any name but a loopback one or the given one. It is
// for a server on loopback that has no TLS. Without tokens, any web page could otherwise read it and write
// to it, by having its own name resolve to 127.0.0.1.
func (g HTTPGuard) OwnNamesOnly(own string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.ToLower(strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), "."))
		isOwn := name == "" || name == "localhost" || strings.EqualFold(name, own) || net.ParseIP(name).IsLoopback()
		if !isOwn && !g.HasTokens() {
			http.Error(w, "without tokens or TLS, this server answers only to localhost and loopback addresses. "+
				"Have a proxy send one of those as Host, or set `tokens`", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
