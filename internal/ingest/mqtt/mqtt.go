// Package mqtt speaks MQTT 3.1.1 and 5 to clients that publish. docs/mqtt.md describes its guarantees.
package mqtt

import (
	"sync"
	"time"

	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/ingest/listen"
	"github.com/logplayer/logplayer/internal/log/writer"
)

// Config is the `mqtt` section.
type Config struct {
	Listen string
	Topics Routes
}

// Parser reads the section, or an address alone.
func (c *Config) Parser() keys.Parser {
	return keys.Short("listen", keys.Map{"listen": keys.Address(&c.Listen), "topics": keys.List(c.Topics.parseRoute)})
}

// NewProtocol returns what the listener speaks.
func (c Config) NewProtocol() listen.Protocol {
	return &broker{routes: c.Topics, claims: map[identity]*claim{}, wills: map[identity]time.Time{}, wake: make(chan struct{}, 1)}
}

// A broker is what the connections share.
type broker struct {
	routes Routes
	// wake tells Work that a will has been scheduled.
	wake chan struct{}

	mu     sync.Mutex
	claims map[identity]*claim
	// wills says when each is due. The wills themselves are in the log.
	wills map[identity]time.Time
	// log is the latest writer, and since is when that was first seen.
	log   *writer.Writer
	since time.Time
}
