package main

import (
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/internal/net/secure"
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
