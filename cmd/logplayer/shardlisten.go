package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/spf13/cobra"

	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
	"github.com/logplayer/logplayer/shard"
)

// A shardListener holds the flags that say where a shard listens, and which clients it accepts.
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

func (l *shardListener) open(logger *slog.Logger) (_ net.Listener, opts shard.Options, err error) {
	opts, err = l.options(logger)
	if err != nil {
		return nil, opts, err
	}
	protected := opts.TLS != nil && (l.tls.CA != "" || len(opts.Tokens)+len(opts.ReadTokens) > 0)
	listener, err := rpc.Listen(l.addr.hostPort, l.insecure || protected)
	if errors.Is(err, rpc.ErrExposed) {
		err = fmt.Errorf("%w. Use 127.0.0.1, or set up both (docs/security.md), or allow it with --insecure", err)
	}
	return listener, opts, err
}

func (l *shardListener) options(logger *slog.Logger) (opts shard.Options, err error) {
	if l.tls.CA != "" && l.tls.Cert == "" {
		return opts, usagef("--tls-client-ca needs --tls-cert and --tls-key")
	}
	read := func(tokens *[]string, secret secure.Secret) {
		token, cause := secret.Read()
		*tokens = append(*tokens, token)
		err = errors.Join(err, cause)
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
	certificates, err := l.tls.Load(logger)
	opts.TLS = certificates.Server(tls.RequireAndVerifyClientCert)
	return opts, err
}
