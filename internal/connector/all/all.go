// Package all lists the connectors. No layer imports one, and the commands hand this table to the rest.
package all

import (
	"github.com/logplayer/logplayer/internal/connector"
	kafkasource "github.com/logplayer/logplayer/internal/source/kafka"
	mysqlsource "github.com/logplayer/logplayer/internal/source/mysql"
	pgsource "github.com/logplayer/logplayer/internal/source/postgres"
	"github.com/logplayer/logplayer/internal/target/bolt"
	"github.com/logplayer/logplayer/internal/target/delta"
	grpctarget "github.com/logplayer/logplayer/internal/target/grpc"
	kafkatarget "github.com/logplayer/logplayer/internal/target/kafka"
	mysqltarget "github.com/logplayer/logplayer/internal/target/mysql"
	pgtarget "github.com/logplayer/logplayer/internal/target/postgres"
	"github.com/logplayer/logplayer/internal/target/webhook"
)

// Connectors has a line for each URL scheme.
var Connectors = connector.Table{
	"bolt":       {Form: "bolt://DIR", Target: bolt.Connector},
	"delta":      {Form: "delta://DIR", Target: delta.Connector},
	"delta+s3":   {Form: "delta+s3://BUCKET/PREFIX", Target: delta.S3Connector},
	"grpc":       {Form: "grpc://HOST:PORT", Target: grpctarget.Connector},
	"http":       {HasLogin: true, Target: webhook.Connector},
	"https":      {Form: "https://HOST/PATH", HasLogin: true, Target: webhook.Connector},
	"kafka":      {Form: "kafka://HOST:PORT/TOPIC", Target: kafkatarget.Connector, Source: kafkasource.Connector},
	"mysql":      {Form: "mysql://USER@HOST/DATABASE", HasLogin: true, Target: mysqltarget.Connector, Source: mysqlsource.Connector},
	"postgres":   {Form: "postgres://USER@HOST/DATABASE", HasLogin: true, Target: pgtarget.Connector, Source: pgsource.Connector},
	"postgresql": {HasLogin: true, Target: pgtarget.Connector, Source: pgsource.Connector},
}
