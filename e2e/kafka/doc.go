// Package kafka tests the log on three real brokers, which all its tests share.
package kafka
