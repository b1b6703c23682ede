package rpc

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
)

// CheckAddr returns an error unless addr has the form HOST:PORT.
func CheckAddr(addr string) error {
	_, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if strings.Contains(addr, ",") || strings.HasPrefix(addr, "dns:///") {
		return problem.Errorf("%q stands for several daemons, which only a producer can use", Redact(addr)).Fix("Give one HOST:PORT")
	}
	if err != nil || strings.ContainsAny(addr, "@=; ") {
		return fmt.Errorf("%q is not an address of the form HOST:PORT", Redact(addr))
	}
	return nil
}

// SplitPool reads HOST:PORT, a list of those with commas between, or dns:///NAME:PORT.
func SplitPool(text string) (addrs []string, byName bool, err error) {
	if name, ok := strings.CutPrefix(text, "dns:///"); ok {
		return []string{name}, true, CheckAddr(name)
	}
	for addr := range strings.SplitSeq(text, ",") {
		addr = strings.TrimSpace(addr)
		if err == nil && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
			err = CheckAddr(addr)
		}
	}
	return addrs, false, err
}

// ErrExposed means that an address can be reached from other machines.
var ErrExposed = errors.New("other machines could reach it, and that takes TLS, with tokens or client certificates")

// Listen listens on a TCP address. Unless exposed is set, it must be a loopback address.
func Listen(addr string, exposed bool) (net.Listener, error) {
	if err := CheckAddr(addr); err != nil {
		return nil, err
	}
	resolved, err := net.ResolveTCPAddr("tcp", addr)
	if err == nil && !exposed && !resolved.IP.IsLoopback() {
		err = ErrExposed
	}
	var listener net.Listener
	if err == nil {
		listener, err = net.ListenTCP("tcp", resolved)
	}
	if cause, ok := errors.AsType[*os.SyscallError](err); ok {
		err = cause.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", addr, err)
	}
	return listener, nil
}
