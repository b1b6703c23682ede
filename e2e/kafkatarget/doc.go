// Package kafkatarget tests the target that writes to Kafka, on one real broker and beside real Debezium. Run it with `make test-kafka`.
package kafkatarget
