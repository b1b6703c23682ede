// Command counter is a shard that counts how often each key has been changed. A count shows
// every lost or repeated delivery, which makes it a fair test of "exactly once".
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/logplayer/logplayer/shard"
)

func main() {
	data := flag.String("data", "counts", "the `DIR` that holds the counts")
	listen := flag.String("listen", "127.0.0.1:7700", "the `ADDR` to serve gRPC on")
	flag.Parse()
	if err := run(*data, *listen); err != nil {
		log.Fatal(err)
	}
}

func run(dir, addr string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	store, err := openCounter(dir)
	if err != nil {
		return err
	}
	defer store.db.Close()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	log.Printf("serving listen=%s", listener.Addr())
	return shard.Serve(ctx, listener, store, shard.Options{})
}
