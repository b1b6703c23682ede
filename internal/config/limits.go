package config

import (
	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/connector/keys"
	"github.com/logplayer/logplayer/internal/net/rpc"
)

// Limits is the `limits` section.
type Limits struct {
	Connections, Streams int
	BufferedBytes        int64
	// RecoveryRate is in bytes a second, for all targets together. 0 is no limit.
	RecoveryRate int64
}

var defaultLimits = Limits{Connections: 4096, Streams: 4096, BufferedBytes: 32 << 20}

func (l *Limits) parse(n *yaml.Node) error {
	return keys.Mapping(n, keys.Map{
		"connections":               keys.Count(&l.Connections),
		"streams":                   keys.Count(&l.Streams),
		"buffered_bytes":            keys.Size(&l.BufferedBytes, rpc.MaxRequest, "32MiB"),
		"recovery_bytes_per_second": keys.Size(&l.RecoveryRate, 64<<10, "50MiB"),
	})
}
