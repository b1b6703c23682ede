package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/logplayer/logplayer/internal/net/rpc"
	pb "github.com/logplayer/logplayer/proto/logplayer/v1"
)

// A node is one daemon.
type node struct {
	addr string
	conn *grpc.ClientConn
	log  pb.LogClient
}

// A pool is the daemons that an address stands for.
type pool struct {
	addrs   []string
	byName  bool // the one address has a DNS name for them all
	options []grpc.DialOption

	mu     sync.Mutex
	nodes  map[string]*node // nil once closed
	listed map[string]time.Time
}

const (
	// surveyTime is how long a node may take to tell its load, before it is passed over.
	surveyTime = 2 * time.Second
	// forgetAfter is how long the connection to an address that DNS no longer gives is kept.
	forgetAfter = time.Hour
)

// single reports whether there is nothing to choose.
func (p *pool) single() bool { return len(p.addrs) == 1 && !p.byName }

func (p *pool) node(addr string) (*node, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.nodes == nil {
		return nil, errors.New("the client is closed")
	}
	p.listed[addr] = time.Now()
	if p.nodes[addr] == nil {
		options := p.options
		if p.byName {
			options = append(slices.Clip(options), grpc.WithAuthority(p.addrs[0]))
		}
		conn, err := rpc.Dial(addr, options...)
		if err != nil {
			return nil, err
		}
		p.nodes[addr] = &node{addr, conn, pb.NewLogClient(conn)}
	}
	return p.nodes[addr], nil
}

func (p *pool) close() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, n := range p.nodes {
		err = errors.Join(err, n.conn.Close())
	}
	p.nodes = nil
	return err
}

// lookUp is a variable for tests.
var lookUp = net.DefaultResolver.LookupHost

func (p *pool) resolve(ctx context.Context) (addrs []string, err error) {
	if !p.byName {
		return p.addrs, nil
	}
	host, port, _ := net.SplitHostPort(p.addrs[0]) // New has checked it
	hosts, err := lookUp(ctx, host)
	if err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	for _, host := range hosts {
		addrs = append(addrs, net.JoinHostPort(host, port))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for addr, n := range p.nodes {
		if time.Since(p.listed[addr]) > forgetAfter && !slices.Contains(addrs, addr) {
			_ = n.conn.Close() // its daemon is long gone
			delete(p.nodes, addr)
			delete(p.listed, addr)
		}
	}
	return addrs, nil
}

// A report is what one node says of itself, or why it says nothing.
type report struct {
	*node
	*pb.GetLoadResponse
	err error
}

// survey asks all nodes at once. It stops at the first that is wanted, which it returns alone.
func (p *pool) survey(ctx context.Context, wanted func(report) bool) (reports []report, err error) {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithTimeout(ctx, surveyTime)
	defer cancel()
	addrs, err := p.resolve(ctx)
	answers := make(chan report, len(addrs))
	for _, addr := range addrs {
		n, err := p.node(addr)
		if err != nil {
			return nil, err
		}
		asking.Go(func() {
			load, err := pb.NewLogClient(n.conn).GetLoad(ctx, new(pb.GetLoadRequest))
			answers <- report{n, load, err}
		})
	}
	for range addrs {
		r := <-answers
		if r.err == nil && wanted(r) {
			return []report{r}, nil
		}
		reports = append(reports, r)
	}
	return reports, err
}

// A need says which node a call must go to.
type need struct {
	what string
	// suffices tells a node that is right whatever the others say. Without one, the load decides.
	suffices func(*pool, report) bool
}

var (
	anyLightNode = need{what: "takes new streams"}
	anyNode      = need{"answers", func(*pool, report) bool { return true }}
	firstNode    = need{"is the first or the writer", func(p *pool, r report) bool {
		return r.GetFirst() || r.First == nil && !p.byName && r.addr == p.addrs[0]
	}}
)

func nodeWithLog(id uint64) need {
	return need{"has the log that the stream began on", func(_ *pool, r report) bool { return r.GetLogId() == id }}
}

// find returns the node for a call. It also tells whether any daemon has answered.
func (p *pool) find(ctx context.Context, n need) (found report, answered bool, err error) {
	if p.single() {
		found.node, err = p.node(p.addrs[0])
		return found, false, err
	}
	suffices := func(r report) bool { return n.suffices != nil && n.suffices(p, r) }
	reports, err := p.survey(ctx, suffices)
	if err != nil {
		return found, false, err
	}
	var open []report
	var causes []string
	for _, r := range reports {
		switch code := status.Code(r.err); {
		case r.err == nil && suffices(r):
			return r, true, nil
		case r.err == nil && n.suffices == nil && !r.GetDraining():
			open = append(open, r)
		case r.err == nil && r.First == nil && p.byName && n.what == firstNode.what:
			return found, true, errors.New("DNS gives a pool's nodes in no order, so named producers and reads need `pool.first` in the nodes' config")
		case code == codes.Unauthenticated || code == codes.PermissionDenied:
			err = r.err
		case r.err != nil:
			causes = append(causes, fmt.Sprintf(" %s: %v.", r.addr, rpc.Plain(r.err)))
		}
		answered = answered || r.err == nil || rpc.IsStandby(r.err)
	}
	if open != nil {
		return lightlyLoaded(open), true, nil
	}
	slices.Sort(causes)
	return found, answered, cmp.Or(err, status.Errorf(codes.Unavailable, "no node %s.%s", n.what, strings.Join(causes, "")))
}

// lightlyLoaded draws among the nodes whose load is near the least, so that producers which ask at one
// moment do not all choose the same. A stream counts for half of what an average one sends, beside what
// it does send, so a node's load rises as soon as it is chosen.
func lightlyLoaded(reports []report) report {
	var bytes, streams float64
	for _, r := range reports {
		bytes, streams = bytes+r.GetBytesPerSecond(), streams+float64(r.GetStreams())
	}
	perStream := max(bytes/max(streams, 1)/2, 1)
	load := func(r report) float64 { return r.GetBytesPerSecond() + perStream*float64(r.GetStreams()) }
	least := load(slices.MinFunc(reports, func(a, b report) int { return cmp.Compare(load(a), load(b)) }))
	reports = slices.DeleteFunc(reports, func(r report) bool { return load(r) >= least*1.25+perStream })
	return reports[rand.IntN(len(reports))]
}
