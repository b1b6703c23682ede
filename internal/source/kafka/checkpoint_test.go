package kafka

import (
	"encoding/json"
	"testing"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestAStoredCheckpointOpens(t *testing.T) {
	var c checkpoint
	check.OK(t, json.Unmarshal([]byte(`{"topic_id":"AQ","offsets":[7,0],"leader_epochs":[2,-1]}`), &c))
	check.Equal(t, c, checkpoint{"AQ", []int64{7, 0}, []int32{2, -1}})
}
