package secure

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Rights is a set of rights. No right implies another.
type Rights uint8

// The rights.
const (
	Append Rights = 1 << iota
	Read
	Admin

	All = Append | Read | Admin
)

var rightNames = [...]string{"append", "read", "admin"}

// ParseRight returns the right with a name.
func ParseRight(name string) (Rights, error) {
	for i, known := range rightNames {
		if name == known {
			return 1 << i, nil
		}
	}
	return 0, fmt.Errorf("%q is not a right: expected %s", name, All.join(" or "))
}

func (r Rights) join(separator string) string {
	var names []string
	for i, name := range rightNames {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, separator)
}

// A Grant is a token, with the name that audit records give its holder.
type Grant struct {
	Name   string
	Token  string
	Rights Rights
}

// A Guard checks the tokens of calls. The zero Guard has no grants, and lets every call through.
type Guard struct {
	denied atomic.Uint64

	mu sync.Mutex
	// Tokens are looked up by their hash, so that the time of a lookup reveals nothing about them.
	callers map[[sha256.Size]byte]Caller
	streams map[*activeCall]bool
}

// A Caller is who made a call, as far as the server knows.
type Caller struct {
	Name   string
	Rights Rights
}

// An activeCall is a call in progress. It is ended if its token loses the right that it needs.
type activeCall struct {
	token string
	needs Rights
	end   context.CancelCauseFunc
}

// SetGrants replaces the grants, and ends the streams that they would not let in.
func (g *Guard) SetGrants(grants []Grant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.callers = map[[sha256.Size]byte]Caller{}
	for _, grant := range grants {
		g.callers[sha256.Sum256([]byte(grant.Token))] = Caller{grant.Name, grant.Rights}
	}
	for s := range g.streams {
		if _, err := g.check(s.token, s.needs); err != nil {
			s.end(err)
		}
	}
}

// Admit checks the token of a connection that stays open. If that later loses the right, end is called with the cause,
// until leave has been called.
func (g *Guard) Admit(token string, needs Rights, end context.CancelCauseFunc) (leave func(), err error) {
	call := &activeCall{token, needs, end}
	_, err = g.watch(call)
	return func() { g.unwatch(call) }, err
}

// NameOf returns the name of a token, or "" if it is not known.
func (g *Guard) NameOf(token string) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.callers[sha256.Sum256([]byte(token))].Name
}

// Denied counts the calls that were turned away.
func (g *Guard) Denied() uint64 { return g.denied.Load() }

// HasTokens reports whether callers need one.
func (g *Guard) HasTokens() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.callers) > 0
}

// check accepts a token that has any of the needed rights. The caller must hold mu.
func (g *Guard) check(token string, needs Rights) (Caller, error) {
	if len(g.callers) == 0 {
		return Caller{Rights: All}, nil
	}
	caller, known := g.callers[sha256.Sum256([]byte(token))]
	switch {
	case needs == 0 || caller.Rights&needs != 0:
		return caller, nil
	case token == "":
		return caller, g.deny(codes.Unauthenticated, "the server needs a token, and was given none")
	case !known:
		return caller, g.deny(codes.Unauthenticated, "the server does not know the token that it was given")
	}
	return caller, g.deny(codes.PermissionDenied, fmt.Sprintf("this needs the right %s, and the token %q has only %s",
		needs.join(" or "), caller.Name, caller.Rights.join(" and ")))
}

func (g *Guard) deny(code codes.Code, why string) error {
	g.denied.Add(1)
	return status.Error(code, why)
}

// bearerToken returns the token of an Authorization header.
func bearerToken(header string) string {
	if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}
