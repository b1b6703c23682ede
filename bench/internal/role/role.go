// Package role runs the benchmark's own binary again as a server, so that each has its own process.
package role

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/logplayer/logplayer/internal/base/proc"
	"github.com/logplayer/logplayer/internal/net/rpc"
)

const word = "role"

// A Role is a server's settings, which reach its process as JSON.
type Role interface {
	// Serve calls Listen or Ready, and runs until it fails or the process is killed.
	Serve(ctx context.Context, listen string) error
}

// New returns the process for a role, not yet started. The role must be a pointer.
func New(r Role) *proc.Server {
	settings, err := json.Marshal(r)
	if err != nil {
		panic(err) // roles hold only strings and numbers
	}
	return proc.New("/proc/self/exe", word, fmt.Sprintf("%T", r), string(settings))
}

// Play does not return in a process that New made for one of the roles.
func Play(roles ...Role) {
	if len(os.Args) != 6 || os.Args[1] != word {
		return
	}
	err := fmt.Errorf("there is no role %s", os.Args[2])
	for _, r := range roles {
		if fmt.Sprintf("%T", r) != os.Args[2] {
			continue
		}
		err = json.Unmarshal([]byte(os.Args[3]), r)
		if err == nil {
			err = r.Serve(context.Background(), os.Args[5])
		}
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

// Listen opens n listeners, on the same ports as before if the process is being started again.
func Listen(listen string, n int) (listeners []net.Listener, err error) {
	wanted := strings.Split(listen, ",")
	var addrs []string
	for i := range n {
		l, err := rpc.Listen(wanted[i%len(wanted)], false)
		if err != nil {
			return nil, err
		}
		listeners, addrs = append(listeners, l), append(addrs, l.Addr().String())
	}
	Ready(strings.Join(addrs, ","))
	return listeners, nil
}

// Ready lets the parent's Start return.
func Ready(addrs string) { fmt.Fprintf(os.Stderr, "listen=%s\n", addrs) }

// Addrs returns the addresses of a process that has called Listen.
func Addrs(s *proc.Server) []string { return strings.Split(s.Addr, ",") }
