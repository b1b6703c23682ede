// Command mapper is a stage that turns ad events into counts of views, for the reducers to add up.
package main

import (
	"context"
	"encoding/csv"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/logplayer/logplayer/client"
	"github.com/logplayer/logplayer/shard"
	"github.com/logplayer/logplayer/stage"
)

func main() {
	name := flag.String("name", "", "a `NAME` that no other mapper has, and that this one keeps")
	ads := flag.String("ads", "ads.csv", "the `FILE` of ads and their campaigns")
	output := flag.String("output", "127.0.0.1:7610", "the `ADDR` of the daemon that feeds the reducers")
	listen := flag.String("listen", "127.0.0.1:7700", "the `ADDR` to serve gRPC on")
	flag.Parse()
	if *name == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*name, *ads, *output, *listen); err != nil {
		log.Fatal(err)
	}
}

func run(name, ads, outputAddr, addr string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	campaigns, err := readCampaigns(ads)
	if err != nil {
		return fmt.Errorf("cannot read the ads in %s: %w. `generate --ads` prints such a file", ads, err)
	}
	output, err := client.New(outputAddr, client.Options{ReconnectFor: 2 * time.Second})
	if err != nil {
		return err
	}
	defer output.Close()
	store, err := stage.New(output, name, campaigns.countViews)
	if err != nil {
		return err
	}
	defer store.Close()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	log.Printf("serving listen=%s", listener.Addr())
	return shard.Serve(ctx, listener, store, shard.Options{})
}

func readCampaigns(path string) (campaigns, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.FieldsPerRecord = 2
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, err
	}
	c := campaigns{}
	for _, row := range rows {
		c[row[0]], err = strconv.ParseUint(row[1], 10, 63)
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}
