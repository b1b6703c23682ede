package spool

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/logplayer/logplayer/internal/connector"
)

func fileOf(dir string, n connector.Offset) string { return filepath.Join(dir, fmt.Sprint(n)) }

// Write commits the transaction with a number.
func Write(dir string, n int, rows ...string) error {
	return writeWhole(fileOf(dir, connector.Offset(n)), strings.Join(rows, "\n"))
}

func writeWhole(path, content string) error {
	if err := os.WriteFile(path+".new", []byte(content), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Confirmed returns the first file that has not been given up.
func Confirmed(dir string) (connector.Offset, error) {
	text, err := os.ReadFile(filepath.Join(dir, "confirmed"))
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(dir)
		return 1, err
	}
	n, malformed := strconv.ParseUint(string(text), 10, 64)
	return connector.Offset(n), cmp.Or(err, malformed)
}

// confirm gives up the files before one. Whoever writes the folder may then remove them.
func confirm(dir string, n connector.Offset) error {
	before, err := Confirmed(dir)
	if err != nil {
		return err
	}
	return writeWhole(filepath.Join(dir, "confirmed"), fmt.Sprint(max(before, n)))
}

// end returns the first file that has not been written.
func end(dir string) (connector.Offset, error) {
	n, err := Confirmed(dir)
	for err == nil {
		_, err = os.Stat(fileOf(dir, n))
		if errors.Is(err, fs.ErrNotExist) {
			return n, nil
		}
		n++
	}
	return 0, err
}
