package config

import "github.com/logplayer/logplayer/internal/ingest/listen"

// A Listener is where the daemon speaks another system's protocol to producers.
type Listener struct {
	// Key is the config's key for it.
	Key, Addr   string
	NewProtocol func() listen.Protocol
}

// Listeners returns those that are on.
func (c *Config) Listeners() (on []Listener) {
	if c.Kafka.Listen != "" {
		on = append(on, Listener{"kafka", c.Kafka.Listen, c.Kafka.NewProtocol})
	}
	if c.MQTT.Listen != "" {
		on = append(on, Listener{"mqtt", c.MQTT.Listen, c.MQTT.NewProtocol})
	}
	return on
}
