package config

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/rpc"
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
	return mapping(n, keys{
		"connections":               count(&l.Connections),
		"streams":                   count(&l.Streams),
		"buffered_bytes":            size(&l.BufferedBytes, rpc.MaxRequest, "32MiB"),
		"recovery_bytes_per_second": size(&l.RecoveryRate, 64<<10, "50MiB"),
	})
}

func count(n *int) parser {
	return text(func(s string) (err error) {
		if *n, err = strconv.Atoi(s); err != nil || *n < 1 {
			return fmt.Errorf("%q is not a whole number above zero", s)
		}
		return nil
	})
}

func size(bytes *int64, least int64, example string) parser {
	return text(func(s string) error {
		n, err := humanize.ParseBytes(s)
		// The library drops commas, which would read 1,5GiB as 15.
		if err != nil || strings.Contains(s, ",") || n < uint64(least) || n > math.MaxInt64/2 {
			return fmt.Errorf("%q is not a size of at least %s, such as %s", s, limit.Size(least), example)
		}
		*bytes = int64(n)
		return nil
	})
}
