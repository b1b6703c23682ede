package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/secure"
	"github.com/logplayer/logplayer/shard"
)

// credentialFlags adds the flags with which a command proves who it is, unless it has them.
func credentialFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	if flags.Lookup("token-file") != nil {
		return
	}
	flags.Bool("tls", false, "use TLS with the system's authorities; any other --tls flag also turns TLS on ($LOGPLAYER_TLS=true)")
	flags.String("tls-ca", "", "the `FILE` of the authority that signed the server ($LOGPLAYER_TLS_CA)")
	flags.String("tls-cert", "", "the `FILE` of a client certificate ($LOGPLAYER_TLS_CERT)")
	flags.String("tls-key", "", "the `FILE` of its key ($LOGPLAYER_TLS_KEY)")
	flags.String("tls-server-name", "", "the `NAME` in the server's certificate, if not its host ($LOGPLAYER_TLS_SERVER_NAME)")
	flags.String("token-file", "", "the `FILE` of a token ($LOGPLAYER_TOKEN_FILE, or the token itself in $LOGPLAYER_TOKEN)")
}

func (a *address) credentials() secure.Credentials {
	value := func(flag, variable string) string {
		if f := a.cmd.Flag(flag); f.Changed {
			return f.Value.String()
		}
		return os.Getenv(variable)
	}
	c := secure.Credentials{
		TLS: secure.TLS{
			CA:         value("tls-ca", "LOGPLAYER_TLS_CA"),
			Cert:       value("tls-cert", "LOGPLAYER_TLS_CERT"),
			Key:        value("tls-key", "LOGPLAYER_TLS_KEY"),
			ServerName: value("tls-server-name", "LOGPLAYER_TLS_SERVER_NAME"),
		},
		Token: secure.Secret{File: value("token-file", "LOGPLAYER_TOKEN_FILE")},
	}
	on := value("tls", "LOGPLAYER_TLS")
	c.TLS.On = on != "false" && (on != "" || c.TLS != secure.TLS{})
	if c.Token.File == "" && os.Getenv("LOGPLAYER_TOKEN") != "" {
		c.Token.Env = "LOGPLAYER_TOKEN"
	}
	return c
}

func (a *address) dialOptions() ([]grpc.DialOption, error) {
	return a.credentials().DialOptions(newLogger())
}

func (a *address) clientOptions() (opts client.Options, err error) {
	c := a.credentials()
	if c.TLS.On {
		certificates, err := c.TLS.Load(newLogger())
		if err != nil {
			return opts, err
		}
		opts.TLS = certificates.Client()
	}
	opts.Token, err = c.Token.Read()
	return opts, err
}

// A shardListener is the flags that say where a shard serves, and whom.
type shardListener struct {
	addr                       address
	insecure                   bool
	tls                        secure.TLS
	tokenFiles, readTokenFiles []string
	tokenVariables             []string
}

func shardListenFlags(cmd *cobra.Command) *shardListener {
	l, flags := new(shardListener), cmd.Flags()
	flags.Var(&l.addr, "listen", "where to serve gRPC")
	required(cmd, "listen")
	insecureFlag(cmd, &l.insecure)
	return l
}

func (l *shardListener) securityFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&l.tls.Cert, "tls-cert", "", "serve TLS with the certificate in this `FILE`, which may rotate")
	flags.StringVar(&l.tls.Key, "tls-key", "", "the `FILE` of its key")
	flags.StringVar(&l.tls.CA, "tls-client-ca", "", "let in only clients signed by the authority in this `FILE`")
	flags.StringArrayVar(&l.tokenFiles, "token-file", nil, "the `FILE` of a token for players; may be repeated")
	flags.StringArrayVar(&l.tokenVariables, "token-env", nil, "the `VARIABLE` that holds such a token; may be repeated")
	flags.StringArrayVar(&l.readTokenFiles, "read-token-file", nil, "the `FILE` of a token that may only read; may be repeated")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
}

func (l *shardListener) open() (_ net.Listener, opts shard.Options, err error) {
	if opts, err = l.options(); err != nil {
		return nil, opts, err
	}
	protected := opts.TLS != nil && (l.tls.CA != "" || len(opts.Tokens)+len(opts.ReadTokens) > 0)
	listener, err := rpc.Listen(l.addr.hostPort, l.insecure || protected)
	if errors.Is(err, rpc.ErrExposed) {
		err = fmt.Errorf("%w. Use 127.0.0.1, or set up both (docs/security.md), or allow it with --insecure", err)
	}
	return listener, opts, err
}

func (l *shardListener) options() (opts shard.Options, err error) {
	if l.tls.CA != "" && l.tls.Cert == "" {
		return opts, usagef("--tls-client-ca needs --tls-cert and --tls-key")
	}
	read := func(tokens *[]string, secret secure.Secret) {
		token, cause := secret.Read()
		*tokens, err = append(*tokens, token), errors.Join(err, cause)
	}
	for _, file := range l.tokenFiles {
		read(&opts.Tokens, secure.Secret{File: file})
	}
	for _, variable := range l.tokenVariables {
		read(&opts.Tokens, secure.Secret{Env: variable})
	}
	for _, file := range l.readTokenFiles {
		read(&opts.ReadTokens, secure.Secret{File: file})
	}
	if err != nil || l.tls.Cert == "" {
		return opts, err
	}
	certificates, err := l.tls.Load(newLogger())
	opts.TLS = certificates.Server(tls.RequireAndVerifyClientCert)
	return opts, err
}
