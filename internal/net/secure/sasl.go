package secure

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// SASL says how to log in. The zero SASL does not.
type SASL struct {
	Mechanism, User string
	Password        Secret
}

// Check returns an error unless the mechanism, the user and the password are all given.
func (s SASL) Check() error {
	known := slices.Contains([]string{"plain", "scram-sha-256", "scram-sha-512"}, strings.ToLower(s.Mechanism))
	if !known || s.User == "" || s.Password == (Secret{}) {
		return errors.New("expected a mechanism (plain, scram-sha-256 or scram-sha-512), a user and a password")
	}
	return nil
}

// ReadPassword does not name the file or variable in an error, since the password itself may have been
// written in place of that name.
func (s SASL) ReadPassword() (string, error) {
	password, err := s.Password.ReadPassword()
	pathError, unreadable := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil:
		return password, nil
	case unreadable:
		return "", fmt.Errorf("cannot read the file that sasl.password names: %w", pathError.Err)
	case s.Password.File != "":
		return "", errors.New("the file that sasl.password names is missing or has no password")
	}
	return "", errors.New("the variable that sasl.password names is not set")
}
