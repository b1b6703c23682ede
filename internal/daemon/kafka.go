package daemon

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/config"
	"github.com/logplayer/logplayer/internal/kafkalog"
	"github.com/logplayer/logplayer/internal/limit"
	"github.com/logplayer/logplayer/internal/logservice"
	"github.com/logplayer/logplayer/internal/notify"
	"github.com/logplayer/logplayer/internal/retry"
	"github.com/logplayer/logplayer/internal/rpc"
	"github.com/logplayer/logplayer/internal/words"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// writerWait is how long a producer's call waits for a daemon that may be about to write.
const writerWait = 15 * time.Second

// A candidate is a daemon's side of the choice of a Kafka log's writer.
type candidate struct {
	*Daemon
	mu            sync.Mutex
	changed       notify.Cond
	why           error     // nil while it is the writer
	since         time.Time // of why
	sourcesFailed error
	writerChanged notify.Bell
}

// Stranded tells of an embedded log that a config with a Kafka log has left behind.
func Stranded(c config.Config) error {
	dir := filepath.Join(c.Data, LogFolder)
	if _, err := os.Stat(dir); err != nil || !c.Log.OnKafka() {
		return nil
	}
	return fmt.Errorf("%s is an embedded log, which is not delivered while the log is on Kafka. "+
		"If targets lack any of it, first run without log.url. Then remove it, and give the Kafka log a log.name of its own", dir)
}

func (d *Daemon) openKafka(c config.Log) (err error) {
	if d.kafka, err = kafkalog.Open(c.KafkaOptions(d.logger)); err != nil {
		return fmt.Errorf("log: %w", err)
	}
	d.closers, d.log = append(d.closers, d.kafka), d.kafka
	writer := func(context.Context) (*logservice.Writer, error) {
		return nil, rpc.Standby(errors.New("it only plays the log, with log.writer set to false"))
	}
	if !c.PlaysOnly {
		d.candidate = &candidate{Daemon: d, why: kafkalog.ErrChoosing, since: time.Now(), writerChanged: notify.NewBell()}
		writer = d.candidate.await
	}
	d.logServer = logservice.NewShared(d.log, writer)
	return nil
}

func (c *candidate) await(ctx context.Context) (*logservice.Writer, error) {
	ctx, cancel := context.WithTimeout(ctx, writerWait)
	defer cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.changed.Wait(ctx, &c.mu, func() bool { return !errors.Is(c.why, kafkalog.ErrChoosing) }) // either way, why says it
	if c.why != nil {
		return nil, rpc.Standby(c.why)
	}
	return c.writer.Load(), nil
}

// Address has the machine's name in place of an address that stands for all of its own.
func (c *candidate) Address() string {
	addr := c.grpc.Addr().(*net.TCPAddr)
	if host, err := os.Hostname(); err == nil && addr.IP.IsUnspecified() {
		return net.JoinHostPort(host, fmt.Sprint(addr.Port))
	}
	return addr.String()
}

// nameWriter completes a standby's error with the daemon to ask instead.
func (d *Daemon) nameWriter(ctx context.Context, err error) error {
	if !errors.Is(err, errStandby) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	if addr := d.kafka.WriterAddress(ctx); addr != "" {
		return fmt.Errorf("%w. Ask the writer, with --addr %s", err, words.Arg(addr))
	}
	return fmt.Errorf("%w. Ask the daemon whose status calls it the writer", err)
}

// trouble returns why the daemon cannot take part in writing the log, if it cannot.
func (c *candidate) trouble() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.why == nil || errors.Is(c.why, kafkalog.ErrStandby) || errors.Is(c.why, kafkalog.ErrChoosing) && time.Since(c.since) < 2*writerWait {
		return c.sourcesFailed
	}
	return fmt.Errorf("cannot write the log: %w", c.why)
}

func (c *candidate) set(why error) (news bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if news, c.why = fmt.Sprint(c.why) != fmt.Sprint(why), why; news {
		c.since = time.Now()
	}
	c.changed.Broadcast()
	return news
}

func (c *candidate) Rest(why error) {
	switch {
	case !c.set(why), errors.Is(why, kafkalog.ErrChoosing):
	case errors.Is(why, kafkalog.ErrStandby):
		c.logger.Info("standing by, while another daemon writes the log")
	default:
		c.logger.Warn("cannot write the log", "error", why)
	}
}

// Lead does not wait for operators' actions or for sources, so that appends go on at once.
func (c *candidate) Lead(ctx context.Context, term *kafkalog.Term) error {
	next := *c.setup.Load()
	w, err := logservice.NewWriter(ctx, next.Log.Name, term)
	if next.writer = w; err == nil {
		err = next.createTables()
	}
	if status.Code(err) == codes.FailedPrecondition {
		return fmt.Errorf("%w: %w", kafkalog.ErrUnable, err)
	} else if err != nil {
		return err
	}
	defer func() {
		c.set(kafkalog.ErrChoosing)
		c.writer.Store(nil)
		c.writerChanged.Ring()
		w.EndStreams(rpc.Standby(errors.New("its term has ended")))
		c.logger.Info("no longer the log's writer")
	}()
	c.writer.Store(w)
	c.writerChanged.Ring()
	c.set(nil)
	c.logger.Info("became the log's writer", "index", term.Info().End.Index())
	for err == nil {
		if err = retry.Sleep(ctx, time.Minute, nil); err == nil {
			err = w.Tend()
		}
	}
	return err
}

// followWriter keeps the sources on the present writer, or stopped.
func (c *candidate) followWriter(ctx context.Context) {
	for c.writerChanged.Wait(ctx) == nil {
		err := c.moveSources(ctx)
		if err != nil {
			c.logger.Error("cannot make the tables or start the sources", "error", err)
		}
		c.mu.Lock()
		c.sourcesFailed = err
		c.mu.Unlock()
	}
}

func (d *Daemon) moveSources(ctx context.Context) error {
	d.acting.Lock()
	defer d.acting.Unlock()
	old := d.setup.Load()
	next := *old
	next.writer, next.sources = d.writer.Load(), nil
	// A reload that came while the term began has found no writer to make its tables.
	err := errors.Join(next.createTables(), d.openSources(old, &next))
	d.setup.Store(&next)
	if err := d.play(ctx, &next); err != nil && ctx.Err() == nil { // a reseed needs its source
		d.logger.Warn("a reseed waits for a reload or restart", "error", err)
	}
	switchSources(old, &next)
	return err
}

// A target is worth a word once it lacks this share of what Kafka keeps.
const retainedShare = 0.5

// watchRetention tells how near Kafka's retention is to what a target lacks.
func (d *Daemon) watchRetention(ctx context.Context, s *pb.TargetStatus, entriesPerSecond float64) {
	if s.Pending != nil && s.GetPending() == 0 {
		return
	}
	r, err := d.kafka.Retention(ctx)
	if err != nil || r.Age < 0 && r.Bytes < 0 {
		return
	}
	const raise = "Get it going, or raise the topic's retention.ms and retention.bytes"
	if s.Pending == nil {
		if s.GetAdvice() != "" && r.Age >= 0 {
			s.Advice += fmt.Sprintf(". Kafka keeps an entry for %v, whether or not the target has it", r.Age)
		}
		return
	}
	left, warning := math.Inf(1), ""
	if age := s.GetPendingAgeSeconds(); r.Age >= 0 {
		if left = r.Age.Seconds() - age; age > retainedShare*r.Age.Seconds() {
			warning = fmt.Sprintf("Kafka keeps an entry for %v, and the oldest that it lacks is %v old. ", r.Age, time.Duration(age)*time.Second)
		}
	}
	if bytes := float64(s.GetPending()) * r.IndexBytes; r.Bytes >= 0 {
		if growth := (entriesPerSecond - s.GetEntriesPerSecond()) * r.IndexBytes; growth > 0 || bytes >= float64(r.Bytes) {
			left = min(left, (float64(r.Bytes)-bytes)/max(growth, 1))
		}
		if bytes > retainedShare*float64(r.Bytes) {
			warning = fmt.Sprintf("Kafka keeps %s of the log, and it lacks about %s. ", limit.Size(r.Bytes), limit.Size(int64(bytes)))
		}
	}
	if !math.IsInf(left, 1) {
		s.SecondsUntilTrimmed = new(max(left, 0))
	}
	if warning != "" {
		s.Advice = strings.TrimSuffix("Retention will soon reach it: "+warning+raise+". "+s.GetAdvice(), ". ")
	}
}
