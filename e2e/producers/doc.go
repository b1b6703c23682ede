// Package producers tests the daemon's Kafka listener with the real clients. Run it with `make test-kafka`.
package producers
