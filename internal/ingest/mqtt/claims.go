package mqtt

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"

	"github.com/logplayer/logplayer/internal/base/limit"
)

// An identity is a client id together with the name of its token, so that no token's holder reaches another's sessions.
// It is part of names in the log.
type identity string

const (
	sessionPrefix = "mqtt/"
	willPrefix    = "mqtt-will/"
)

func identify(holder, clientID string) identity {
	name := url.PathEscape(holder) + "/" + url.PathEscape(clientID)
	if len(willPrefix)+len(name) > limit.Name {
		name = fmt.Sprintf("%x", sha256.Sum256([]byte(name))) // which has no slash, so it is no other client's name
	}
	return identity(name)
}

// A claim is the sole right to an identity's session and will. Its owner may keep their state in memory.
type claim struct {
	// interrupt asks the owner to give it up.
	interrupt func()
	released  chan struct{}
}

// tryClaim returns the present claim if there is one, and otherwise makes one.
func (b *broker) tryClaim(who identity, interrupt func()) (other *claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	other = b.claims[who]
	if other == nil {
		b.claims[who] = &claim{interrupt, make(chan struct{})}
	}
	return other
}

// takeOver makes a claim, once any other owner has stored all that it is going to.
func (b *broker) takeOver(ctx context.Context, who identity, interrupt func()) error {
	for {
		other := b.tryClaim(who, interrupt)
		if other == nil {
			return nil
		}
		other.interrupt()
		select {
		case <-other.released:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (b *broker) unclaim(who identity) {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.claims[who].released)
	delete(b.claims, who)
}
