// Command generate prints the input of the Yahoo streaming benchmark. It is the same on every run.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
)

const (
	campaigns, adsEach = 100, 10
	epoch              = 1_800_000_000_000 // in milliseconds since 1970
	format             = `{"user_id":%q,"page_id":%q,"ad_id":%q,"ad_type":%q,"event_type":%q,"ip_address":"1.2.3.4","event_time":%d}` + "\n"
)

var random = rand.New(rand.NewPCG(1, 1))

func main() {
	listAds := flag.Bool("ads", false, "print each ad and its campaign as CSV, in place of events")
	events := flag.Int("events", 100_000, "how many events to print, as JSON Lines")
	flag.Parse()
	ads := make([]string, campaigns*adsEach)
	for i := range ads {
		ads[i] = uuid()
	}
	out := bufio.NewWriter(os.Stdout)
	if *listAds {
		for i, ad := range ads {
			fmt.Fprintf(out, "%s,%d\n", ad, i/adsEach)
		}
	} else {
		for n := range int64(*events) {
			at := epoch + n + random.Int64N(3000) // a thousand a second, out of order by up to 3 s
			fmt.Fprintf(out, format, uuid(), uuid(), pick(ads...),
				pick("banner", "modal", "sponsored-search", "mail", "mobile"), pick("view", "click", "purchase"), at)
		}
	}
	if err := out.Flush(); err != nil {
		log.Fatal(err)
	}
}

func pick(from ...string) string { return from[random.IntN(len(from))] }

func uuid() string {
	h := fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64())
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
}
