package secure_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/internal/testkit/check"
	"github.com/logplayer/logplayer/internal/testkit/memstore"
	"github.com/logplayer/logplayer/internal/testkit/securetest"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
	"github.com/logplayer/logplayer/shard"
)

var quiet = slog.New(slog.DiscardHandler)

const token = "0123456789abcdef"

func TestTokenIsTheSameHoweverItsFileIsSaved(t *testing.T) {
	utf16 := check.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(token + "\r\n"))
	path := filepath.Join(t.TempDir(), "token")
	for _, content := range []string{token, token + "\n", "\n " + token + "\r\n\r\n", "\uFEFF" + token, utf16} {
		check.OK(t, os.WriteFile(path, []byte(content), 0o600))
		check.Equal(t, check.Must(secure.Secret{File: path}.Read()), token)
	}
	for content, cause := range map[string]string{"\n": "holds no token", "secret": "16 to 4096", "secret " + token: "one word", "secreté" + token: "ASCII"} {
		check.OK(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := secure.Secret{File: path}.Read()
		check.Error(t, err, path, cause)
		check.Equal(t, strings.Contains(err.Error(), "secret"), false)
	}
}

func TestTokenInPlaceOfItsFileOrVariableIsNotRepeated(t *testing.T) {
	const misplaced = "9f86d081884c7d659a2feaa0c55ad015"
	for _, s := range []secure.Secret{{File: "/etc/lp/" + misplaced}, {Env: misplaced}} {
		_, err := s.Read()
		check.Error(t, err, "looks like the token itself")
	}
	_, err := secure.Secret{Env: "LOGPLAYER_OPERATOR_TOKEN_2"}.Read()
	check.Error(t, err, "LOGPLAYER_OPERATOR_TOKEN_2")
}

func files(name, ca string) secure.TLS {
	return secure.TLS{On: true, Cert: name + ".crt", Key: name + ".key", CA: ca + ".crt"}
}

func serve(t *testing.T, addr string, opts shard.Options) (bound string, stop func()) {
	listener := check.Must(net.Listen("tcp", addr))
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { _ = shard.Serve(ctx, listener, new(memstore.Store), opts) })
	t.Cleanup(wg.Wait)
	return listener.Addr().String(), func() { cancel(); wg.Wait() }
}

func mutual(logger *slog.Logger) shard.Options {
	return shard.Options{TLS: check.Must(files("server", "ca").Load(logger)).Server(tls.RequireAndVerifyClientCert)}
}

func dial(t *testing.T, addr string, c secure.Credentials) pb.ShardClient {
	conn := check.Must(rpc.Dial(addr, check.Must(c.DialOptions(quiet))...))
	t.Cleanup(func() { conn.Close() })
	return pb.NewShardClient(conn)
}

func probe(t *testing.T, c pb.ShardClient) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := c.GetPosition(ctx, &pb.GetPositionRequest{LogName: "main"})
	return rpc.Plain(err)
}

func issueAll() securetest.Authority {
	ca := securetest.NewAuthority("ca")
	ca.Issue("server", "shard", time.Hour)
	ca.Issue("client", "player", time.Hour)
	return ca
}

func TestEachRefusalNamesItsCause(t *testing.T) {
	t.Chdir(t.TempDir())
	issueAll().Issue("expired", "player", -time.Hour)
	securetest.NewAuthority("other").Issue("stranger", "player", time.Hour)
	addr, _ := serve(t, "127.0.0.1:0", mutual(quiet))
	check.OK(t, probe(t, dial(t, addr, secure.Credentials{TLS: files("client", "ca")})))

	misnamed := files("client", "ca")
	misnamed.ServerName = "elsewhere"
	for cause, client := range map[string]secure.TLS{
		"this end must use TLS too":                         {},
		"it needs a client certificate":                     {On: true, CA: "ca.crt"},
		"client certificate: unknown certificate authority": files("stranger", "ca"),
		"client certificate: expired certificate":           files("expired", "ca"),
		"signed by unknown authority":                       files("client", "other"),
		"valid for shard, not elsewhere":                    misnamed,
	} {
		for range 5 { // the server's refusal races with what the client writes
			check.Error(t, probe(t, dial(t, addr, secure.Credentials{TLS: client})), cause)
		}
	}
	plain, _ := serve(t, "127.0.0.1:0", shard.Options{})
	check.Error(t, probe(t, dial(t, plain, secure.Credentials{TLS: files("client", "ca")})), "does not serve TLS")
}

func TestBothEndsFollowARotationOfEverything(t *testing.T) {
	t.Chdir(t.TempDir())
	issueAll()
	opts := mutual(quiet)
	addr, stop := serve(t, "127.0.0.1:0", opts)
	player := dial(t, addr, secure.Credentials{TLS: files("client", "ca")})
	check.OK(t, probe(t, player))
	for _, suffix := range []string{".crt", ".key"} {
		check.OK(t, os.Rename("client"+suffix, "old"+suffix))
	}

	issueAll()
	stop() // to end the connection; the options are the ones that were loaded before
	serve(t, addr, opts)
	check.Eventually(t, time.Minute, "a new connection", func() bool { return probe(t, player) == nil })
	check.Error(t, probe(t, dial(t, addr, secure.Credentials{TLS: files("old", "ca")})), "unknown certificate authority")
}

func TestHalfARotationKeepsTheOldCertificateAndIsLoggedOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	issueAll().Issue("next", "next", time.Hour)
	var logged bytes.Buffer
	certificates := check.Must(files("server", "ca").Load(slog.New(slog.NewTextHandler(&logged, nil))))
	check.OK(t, os.Rename("next.crt", "server.crt"))
	for range 3 {
		check.Equal(t, certificates.Own().Subject.CommonName, "shard")
	}
	check.Equal(t, strings.Count(logged.String(), "keeping the certificates"), 1)
	check.OK(t, os.Rename("next.key", "server.key"))
	check.Equal(t, certificates.Own().Subject.CommonName, "next")
}

func TestShardTakesChangesOnlyFromItsPlayer(t *testing.T) {
	t.Setenv("PLAYER", token)
	t.Setenv("READER", "reader-"+token)
	t.Setenv("STRANGER", "stranger-"+token)
	addr, _ := serve(t, "127.0.0.1:0", shard.Options{Tokens: []string{token}, ReadTokens: []string{"reader-" + token}})
	as := func(variable string) pb.ShardClient {
		return dial(t, addr, secure.Credentials{Token: secure.Secret{Env: variable}})
	}
	deliver := func(c pb.ShardClient) error {
		call := check.Must(c.Deliver(t.Context()))
		_ = call.Send(&pb.DeliverRequest{Number: 1, LogName: "main"}) // the answer tells
		_, err := call.Recv()
		return err
	}
	check.Error(t, probe(t, as("")), "needs a token")
	check.Error(t, deliver(as("STRANGER")), "does not know the token")
	check.OK(t, probe(t, as("READER")))
	check.Error(t, deliver(as("READER")), "PermissionDenied")
	_, err := as("READER").Empty(t.Context(), &pb.EmptyRequest{LogName: "main"})
	check.Error(t, err, "PermissionDenied")
	check.OK(t, deliver(as("PLAYER")))

	listener := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	check.Error(t, shard.Serve(t.Context(), listener, new(memstore.Store), shard.Options{Tokens: []string{""}}), "no token")
}
