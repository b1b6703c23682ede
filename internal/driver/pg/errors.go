package pg

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// Code returns the SQLSTATE of an error from the server, or "".
func Code(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// Plain returns an error as one line for people. It still wraps the original.
func Plain(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		told := strings.TrimSpace(e.Message + ". " + e.Detail)
		text = strings.Replace(text, e.Error(), strings.TrimSuffix(told, "."), 1)
	}
	if e, ok := errors.AsType[*pgconn.ConnectError](err); ok { // it has a line for each try
		lines := strings.Split(text, "\n")
		text = lines[len(lines)-1]
		for _, before := range []string{"`: ", "dial error: ", "server error: "} {
			if _, after, ok := strings.Cut(text, before); ok {
				text = after
			}
		}
		text = fmt.Sprintf("cannot connect to PostgreSQL as %q: %s", e.Config.User, strings.TrimSpace(text))
	}
	return plain{text, err}
}

type plain struct {
	text string
	err  error
}

func (p plain) Error() string { return p.text }
func (p plain) Unwrap() error { return p.err }
