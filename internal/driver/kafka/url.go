package kafka

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/net/rpc"
)

// A URL names a topic, and brokers through which to find it. The zero URL names none.
type URL struct {
	// Brokers has addresses, with commas between.
	Brokers string
	Topic   string
}

var (
	// Kafka takes 249 characters. The rest is room for the name of a topic that goes with this one.
	topicName = regexp.MustCompile(`^[\w.-]{1,239}$`)
	// brokerAddr is strict because the URL is shown in status, so nothing else may pass for a host.
	brokerAddr = regexp.MustCompile(`^([\w.-]*|\[[[:xdigit:]:.]+(%[\w.-]+)?\]):\d+$`)
)

// ParseURL reads kafka://HOST:PORT,…/TOPIC. The topic may have any of the placeholders, such as {table}. An error
// repeats none of the text, since any part of a malformed URL may be a password.
func ParseURL(text string, placeholders ...string) (URL, error) {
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
	filled := topic
	for _, placeholder := range placeholders {
		filled = strings.ReplaceAll(filled, placeholder, "x")
	}
	if !topicName.MatchString(filled) {
		return URL{}, malformed("it does not end with a topic of letters, digits and ._-")
	}
	return URL{brokers, topic}, nil
}

func (u URL) String() string { return "kafka://" + u.Brokers + "/" + u.Topic }

// Seeds returns the brokers' addresses, each once.
func (u URL) Seeds() (seeds []string) {
	for seed := range strings.SplitSeq(u.Brokers, ",") {
		if !slices.Contains(seeds, seed) {
			seeds = append(seeds, seed)
		}
	}
	return seeds
}

// Places names the topic at each of the seeds, as connector.Endpoint asks.
func (u URL) Places() (places []string) {
	for _, seed := range u.Seeds() {
		places = append(places, URL{seed, u.Topic}.String())
	}
	return places
}
