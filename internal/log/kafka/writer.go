package kafka

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
)

// memberPrefix starts the client id of each daemon in the group. Its address follows.
const memberPrefix = clientID + "@"

// WriterAddress returns that of the daemon which writes the log, or "" if Kafka does not tell it now.
func (l *Log) WriterAddress(ctx context.Context) string {
	groups, _ := kadm.NewClient(l.shared).DescribeGroups(ctx, l.URL.writerID()) // after an error it has no members
	for _, member := range groups[l.URL.writerID()].Members {
		assigned, isConsumer := member.Assigned.AsConsumer()
		address, named := strings.CutPrefix(member.ClientID, memberPrefix)
		if named && isConsumer && len(assigned.Topics) > 0 {
			return address
		}
	}
	return ""
}
