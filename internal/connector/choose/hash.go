package choose

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"strings"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/base/sqlrow"
)

// minHashKey is as many bytes as keep a key from being guessed.
const minHashKey = 16

func (s *Tables) setHashKey(key string) error {
	s.hashKey = []byte(strings.TrimSpace(key))
	if len(s.hashKey) < minHashKey {
		return problem.Errorf("the key has fewer than %d bytes", minHashKey).Fix("To make one: openssl rand -hex 32")
	}
	return nil
}

// HashKeyOf returns what tells the key of a filter's hashes from another, or "" if it has none.
func (s *Tables) HashKeyOf(f Filter) string {
	if len(f.Hash)+len(f.HashIfSent) == 0 {
		return ""
	}
	mac := hmac.New(sha256.New, s.hashKey)
	mac.Write([]byte("\x00which no text of PostgreSQL's can be"))
	return hex.EncodeToString(mac.Sum(nil)[:8])
}

// A Hider keeps a row's hidden columns back. It is for one goroutine.
type Hider struct {
	// Places has where each of the log's columns is among those that are read.
	Places   []int
	isHashed []bool
	mac      hash.Hash
}

// NewHider returns one that sends no column yet.
func NewHider(hashKey []byte) *Hider { return &Hider{mac: hmac.New(sha256.New, hashKey)} }

// Send has the log get the column at a place next.
func (h *Hider) Send(place int, isHashed bool) {
	h.Places, h.isHashed = append(h.Places, place), append(h.isHashed, isHashed)
}

// Apply returns a row as the log gets it. On nil, that is the row itself.
func (h *Hider) Apply(row sqlrow.Row) sqlrow.Row {
	if h == nil {
		return row
	}
	projected := make(sqlrow.Row, len(h.Places))
	for i, place := range h.Places {
		projected[i] = row[place]
		if h.isHashed[i] && row[place] != nil {
			h.mac.Reset()
			h.mac.Write(row[place])
			projected[i] = hex.AppendEncode(nil, h.mac.Sum(nil))
		}
	}
	return projected
}
