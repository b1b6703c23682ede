package parquetpage

import (
	"testing"

	"github.com/parquet-go/parquet-go/encoding/thrift"

	"github.com/logplayer/logplayer/internal/testkit/check"
)

func TestAFieldOfALaterFooterIsPassedOver(t *testing.T) {
	later := struct {
		Unknown string `thrift:"1"`
		Known   int64  `thrift:"2"`
	}{"a text", 7}
	var read struct {
		Known int64 `thrift:"2"`
	}
	check.Must(DecodeThrift(check.Must(thrift.Marshal(new(thrift.CompactProtocol), &later)), &read))
	check.Equal(t, read.Known, 7)
}
