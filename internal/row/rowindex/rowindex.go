// Package rowindex finds the rows of a table's data files by the hashes of their keys.
//
// A data file never changes, so neither does what is known of it, and nothing that any engine does to a table can make that
// wrong. Nothing is stored: a file is read when it is first needed. All the indexes of a process share heapBytes of
// memory. Past that they lie in temporary files, of which only 2.5 bytes a row are mapped.
package rowindex

import (
	"math/bits"
	"slices"
	"sort"
)

// A Set has the rows of any number of files, by their paths. The zero Set is empty, and one that is not must be cleared.
//
// A key is looked for in each of the set's parts. So parts of about one size are joined, as in a log-structured tree, and a
// table of thousands of small files has a few dozen.
type Set struct {
	parts []*part
	files map[string]*member
}

const (
	// joined is how many parts of a size make one, and sizeBits the factor from one size to the next, as a power of two.
	joined, sizeBits = 8, 3
	// maxJoined limits the rows of a part that is made of others, since they are all in memory meanwhile.
	maxJoined = 2 << 20
)

// A part is an index whose rows are those of some files, one after the other.
type part struct {
	*index
	members []*member
	live    int // the rows of those that are still in the set
}

type member struct {
	path        string // empty once it has left the set
	first, rows int
	part        *part
}

// Rows returns how many a file has, if it is in the set.
func (s *Set) Rows(path string) (rows int, found bool) {
	if m := s.files[path]; m != nil {
		return m.rows, true
	}
	return 0, false
}

// Add adds a file whose rows have the hashes.
func (s *Set) Add(path string, hashes []Hash) error {
	if err := s.addPart(hashes, []*member{{path: path, rows: len(hashes)}}); err != nil {
		return err
	}
	return s.joinParts()
}

func (s *Set) addPart(hashes []Hash, members []*member) error {
	x, err := newIndex(hashes)
	if err == nil {
		s.take(&part{x, members, len(hashes)})
	}
	return err
}

func (s *Set) take(p *part) {
	if s.files == nil {
		s.files = map[string]*member{}
	}
	for _, m := range p.members {
		if m.path != "" {
			m.part, s.files[m.path] = p, m
		}
	}
	s.parts = append(s.parts, p)
}

// TakeAll moves the files of another set into this one.
func (s *Set) TakeAll(other *Set) error {
	for _, p := range other.parts {
		s.take(p)
	}
	*other = Set{}
	return s.joinParts()
}

func (s *Set) joinParts() error {
	bySize := map[int][]*part{}
	for _, p := range s.parts {
		size := bits.Len(uint(p.live)) / sizeBits
		if p.live <= maxJoined/joined {
			bySize[size] = append(bySize[size], p)
		}
		if len(bySize[size]) == joined {
			if err := s.join(bySize[size]); err != nil {
				return err
			}
			return s.joinParts()
		}
	}
	return nil
}

// join replaces parts with one that has the rows of their files that are still in the set.
func (s *Set) join(parts []*part) error {
	var hashes []Hash
	var members []*member
	for _, p := range parts {
		all := make([]Hash, p.rows)
		if err := p.scan(0, p.rows, func(h Hash, row uint32) bool { all[row] = h; return true }); err != nil {
			return err
		}
		for _, m := range p.members {
			if m.path != "" {
				members = append(members, &member{path: m.path, first: len(hashes), rows: m.rows})
				hashes = append(hashes, all[m.first:][:m.rows]...)
			}
		}
	}
	if err := s.addPart(hashes, members); err != nil {
		return err
	}
	s.closeParts(func(p *part) bool { return slices.Contains(parts, p) })
	return nil
}

func (s *Set) closeParts(chosen func(*part) bool) {
	s.parts = slices.DeleteFunc(s.parts, func(p *part) bool {
		if !chosen(p) {
			return false
		}
		p.close()
		return true
	})
}

// KeepOnly takes out the files that are no longer needed.
func (s *Set) KeepOnly(isNeeded func(path string) bool) {
	for path, m := range s.files {
		if !isNeeded(path) {
			delete(s.files, path)
			m.path, m.part.live = "", m.part.live-m.rows
		}
	}
	s.closeParts(func(p *part) bool {
		return !slices.ContainsFunc(p.members, func(m *member) bool { return m.path != "" })
	})
	for _, p := range slices.Clone(s.parts) {
		if p.live < p.rows/2 {
			_ = s.join([]*part{p}) // if that fails, the part stays as it is
		}
	}
}

// Find calls found with the rows that have any of the hashes, and the hash's place among them. Once that has returned false,
// it leaves out the hash's other rows in the same part. It goes part by part, so that one at a time is in the processor's cache.
func (s *Set) Find(hashes []Hash, found func(i int, path string, row uint32) bool) error {
	for _, p := range s.parts {
		var i int
		inPart := func(row uint32) bool {
			m := p.members[sort.Search(len(p.members), func(i int) bool { return p.members[i].first > int(row) })-1]
			return m.path == "" || found(i, m.path, row-uint32(m.first))
		}
		for i = range hashes {
			if err := p.find(hashes[i], inPart); err != nil {
				return err
			}
		}
	}
	return nil
}
