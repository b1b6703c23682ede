package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/net/rpc"
	"github.com/logplayer/logplayer/internal/net/secure"
)

// A URL names a topic, and brokers through which to find it. The zero URL names none.
type URL struct{ brokers, Topic string }

// stateSuffix ends the name of the topic that has a log's notes.
const stateSuffix = "-state"

var (
	topicName = regexp.MustCompile(`^[\w.-]{1,239}$`)
	// brokerAddr is strict because the URL is shown in status, so nothing else may pass for a host.
	brokerAddr = regexp.MustCompile(`^([\w.-]*|\[[[:xdigit:]:.]+(%[\w.-]+)?\]):\d+$`)
)

// ParseURL reads kafka://HOST:PORT,…/TOPIC. An error repeats none of the text, since any part of a
// malformed URL may be a password.
func ParseURL(text string) (URL, error) {
	malformed := func(why string) error {
		return problem.Errorf("it is not a Kafka URL, since %s", why).
			Fix("Expected kafka://HOST:PORT,HOST:PORT/TOPIC. A user and password go under `sasl`")
	}
	brokers, topic, _ := strings.Cut(strings.TrimPrefix(text, "kafka://"), "/")
	for i, addr := range strings.Split(brokers, ",") {
		if !brokerAddr.MatchString(addr) || rpc.CheckAddr(addr) != nil {
			return URL{}, malformed(fmt.Sprintf("its address number %d is not HOST:PORT", i+1))
		}
	}
	if !topicName.MatchString(topic) {
		return URL{}, malformed("it does not end with a topic of letters, digits and ._-")
	}
	return URL{brokers, topic}, nil
}

func (u URL) String() string { return "kafka://" + u.brokers + "/" + u.Topic }

// StateTopic returns the name of the topic that has the log's notes.
func (u URL) StateTopic() string { return u.Topic + stateSuffix }

// writerID is both the transactional id of the log's writers and the group that chooses one.
func (u URL) writerID() string { return "logplayer-" + u.Topic }

// SASL says how to log in. The zero SASL does not.
type SASL struct {
	Mechanism, User string
	Password        secure.Secret
}

// Check returns an error unless the mechanism, the user and the password are all given.
func (s SASL) Check() error {
	if s.mechanism() == nil || s.User == "" || s.Password == (secure.Secret{}) {
		return errors.New("expected a mechanism (plain, scram-sha-256 or scram-sha-512), a user and a password")
	}
	return nil
}

// password does not name the file or variable in an error, since the password itself may have been
// written in place of that name.
func (s SASL) password() (string, error) {
	password, err := s.Password.ReadPassword()
	pathError, unreadable := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil:
		return password, nil
	case unreadable:
		return "", fmt.Errorf("cannot read the file that log.sasl.password names: %w", pathError.Err)
	case s.Password.File != "":
		return "", errors.New("the file that log.sasl.password names is missing or has no password")
	}
	return "", errors.New("the variable that log.sasl.password names is not set")
}

// mechanism returns nil for an unknown mechanism. The result reads the password again for each connection, so that it
// can rotate.
func (s SASL) mechanism() sasl.Mechanism {
	salted := func(context.Context) (scram.Auth, error) {
		password, err := s.password()
		return scram.Auth{User: s.User, Pass: password}, err
	}
	switch strings.ToLower(s.Mechanism) {
	case "plain":
		return plain.Plain(func(context.Context) (plain.Auth, error) {
			password, err := s.password()
			return plain.Auth{User: s.User, Pass: password}, err
		})
	case "scram-sha-256":
		return scram.Sha256(salted)
	case "scram-sha-512":
		return scram.Sha512(salted)
	}
	return nil
}

// Options configure a Log.
type Options struct {
	URL  URL
	TLS  secure.TLS
	SASL SASL
	// Retain and MaxBytes go into a topic that the log makes. The defaults are a week and no limit.
	Retain   time.Duration
	MaxBytes int64
	// Replicas is for the topics that the log makes. The default is three, or all the brokers of a smaller cluster.
	Replicas int
	// AcceptStateLoss is the index that a writer has named when it found that notes were lost.
	AcceptStateLoss int
	Logger          *slog.Logger
}

const clientID = "logplayer"

// clientOptions returns the options that all of a log's clients share. It fails if the password cannot be read.
func (o Options) clientOptions(d *dialer) ([]kgo.Opt, error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(anySeed), kgo.Dialer(d.dial), kgo.ClientID(clientID), kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration {
			return min(time.Duration(tries)*25*time.Millisecond, 250*time.Millisecond)
		}),
	}
	if o.SASL != (SASL{}) {
		if _, err := o.SASL.password(); err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(o.SASL.mechanism()))
	}
	return options, nil
}

// newDialer fails if the TLS files cannot be used.
func (o Options) newDialer() (*dialer, error) {
	d := &dialer{connect: func(ctx context.Context, addr string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}}
	for seed := range strings.SplitSeq(o.URL.brokers, ",") {
		if !slices.Contains(d.seeds, seed) {
			d.seeds = append(d.seeds, seed)
		}
	}
	if !o.TLS.On {
		return d, nil
	}
	certificates, err := o.TLS.Load(o.Logger)
	d.connect = func(ctx context.Context, addr string) (net.Conn, error) {
		return (&tls.Dialer{Config: certificates.Client()}).DialContext(ctx, "tcp", addr)
	}
	return d, err
}
