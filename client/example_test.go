package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/span"
)

func Example() {
	ctx := context.Background()
	c, err := client.New("127.0.0.1:7600", client.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close()
	producer, err := c.Producer(ctx, client.ProducerOptions{})
	if err != nil {
		log.Panic(err)
	}
	defer producer.Close(ctx)

	// Append only queues the transaction. Flush waits for the log, and Wait for the targets.
	_, err = producer.Append(ctx, span.Add("accounts", []byte("alice"), -5), span.Add("accounts", []byte("bob"), 5))
	if err != nil {
		log.Panic(err)
	}
	index, err := producer.Flush(ctx)
	if err != nil {
		log.Panic(err)
	}
	if err := c.Wait(ctx, index); err != nil {
		log.Panic(err)
	}

	for entry, err := range c.Read(ctx, client.ReadOptions{From: index}) {
		if err != nil {
			log.Panic(err)
		}
		for m := range entry.Mutations() {
			fmt.Printf("%d: %v %s %d\n", entry.Index(), m.Op(), m.Key(), m.Delta())
		}
	}
}
