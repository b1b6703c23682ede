package wal

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/logplayer/logplayer/internal/storage/disk"
	"github.com/logplayer/logplayer/internal/storage/segment"
	"github.com/logplayer/logplayer/span"
)

// load reads the log's state from its folder. It changes nothing until it has found no damage.
func (l *Log) load() error {
	files, err := l.folder.List()
	if err != nil {
		return err
	}
	if _, ok := files[segment.HeadName]; !ok {
		files, err = l.create(files)
		if err != nil {
			return err
		}
	}
	l.head.file, err = l.folder.Open(segment.HeadName)
	if err != nil {
		return err
	}
	head, err := segment.ReadHead(l.head.file, l.folder.Path(segment.HeadName))
	if err != nil {
		return err
	}
	l.id = head.LogID

	// A crash may come between starting a segment and naming it in the head.
	if last := segment.Newest(files); last > head.Last {
		head.Last, head.Durable = last, 0
	}
	reader, err := l.loadSummary(head, files)
	if err != nil {
		return err
	}
	unmarked, err := l.loadGroups(reader, head.Durable)
	if err != nil {
		return err
	}
	l.appended = l.position(l.end())
	if err := l.settle(unmarked, head.First); err != nil {
		return err
	}
	return l.removeLeftovers(files, head.First)
}

// create makes an empty log, in a folder that holds at most what an earlier try left.
func (l *Log) create(files map[string]int64) (map[string]int64, error) {
	header := segment.Header{LogID: l.drawID(), Number: 1, Salt: uint32(l.opts.Env.Random())}
	name, content := segment.Name(1), segment.Start(header, segment.Summary{})
	if segment.Newest(files) > 1 || files[name] > int64(len(content)) {
		return nil, l.missing(segment.HeadName)
	}
	head := segment.Head{LogID: header.LogID, First: 1, Last: 1}
	if err := disk.WriteAtomic(l.folder, name, content); err != nil {
		return nil, err
	}
	if err := disk.WriteAtomic(l.folder, segment.HeadName, head.Bytes()); err != nil {
		return nil, err
	}
	return l.folder.List()
}

func (l *Log) missing(name string) error { return segment.Missing(l.folder.Path(name)) }

// loadSummary opens the last segment, and checks the sizes of the others against its summary.
func (l *Log) loadSummary(head segment.Head, files map[string]int64) (*segment.Reader, error) {
	name := segment.Name(head.Last)
	size, ok := files[name]
	if !ok {
		return nil, l.missing(name)
	}
	file, err := l.folder.Open(name)
	if err != nil {
		return nil, err
	}
	l.writer.file = file
	reader, err := segment.NewReader(file, l.folder.Path(name), l.id, head.Last, size)
	if err != nil {
		return nil, err
	}
	summary, err := reader.Summary()
	if err != nil {
		return nil, err
	}
	for _, sealed := range summary.Sealed {
		if sealed.Number < head.First {
			continue
		}
		name := segment.Name(sealed.Number)
		if size, ok := files[name]; !ok {
			return nil, l.missing(name)
		} else if size < sealed.Size {
			return nil, &segment.Damage{Path: l.folder.Path(name), Offset: size,
				Cause: fmt.Sprintf("the file is cut short: it had %d bytes", sealed.Size)}
		}
		l.segments = append(l.segments, &extent{Sealed: sealed})
		l.bytes += sealed.Size
	}
	l.timelines, l.notes = summary.Timelines, summary.Notes
	l.sawSegment(head.Last, summary.After, reader.Offset)
	l.writer.begin(file, reader.Header.Salt, reader.Offset)
	return reader, nil
}

// loadGroups reads the last segment up to its end or a torn write. It returns the last group,
// unless the head's mark covers it; each earlier one has the next group as its mark.
func (l *Log) loadGroups(r *segment.Reader, mark int64) (unmarked *segment.Group, err error) {
	for {
		g, err := r.Next(0)
		if err != nil {
			l.writer.offset, l.writer.size = r.Offset, r.Offset
			torn, err := r.Finish(mark, err)
			if err == nil && torn.Written > 0 {
				l.opts.Logger.Warn("cutting off a write that a crash left unfinished",
					"file", l.folder.Path(segment.Name(r.Header.Number)), "offset", r.Offset, "bytes", torn.Written)
			}
			return unmarked, err
		}
		if err := l.loadGroup(g); err != nil {
			r.Offset = g.Offset
			return nil, r.Damage(err.Error())
		}
		if g.End() > mark {
			unmarked = &g
		}
	}
}

func (l *Log) loadGroup(g segment.Group) error {
	if g.After != l.end() {
		return fmt.Errorf("a group goes on from index %d instead of %d", g.After, l.end())
	}
	if g.Last > g.After {
		s, err := span.Decode(l.position(g.After), l.position(g.Last), g.Entries)
		if err != nil {
			return err
		}
		var oldest, newest int64
		for e := range s.Entries() {
			newest = e.Time().UnixNano()
			if oldest == 0 {
				oldest = newest
			}
		}
		// One run wrote the whole group, so its last entry names the timeline.
		whole, _ := s.Cut(g.Last)
		l.sawEntries(g.Offset, whole.To(), oldest, newest)
	}
	return l.sawGroup(g.End()-g.Offset, g.Notes)
}

// settle makes durable all that the log is about to show. After a failed sync, Linux can hold
// pages that look clean and are not on disk, so an unmarked group is written again.
func (l *Log) settle(g *segment.Group, first uint64) error {
	if err := l.writer.file.Truncate(l.writer.offset); err != nil {
		return err
	}
	if g != nil {
		b := slices.Concat(make([]byte, segment.GroupHeaderSize), g.Entries, g.Notes)
		segment.SealGroup(b, l.writer.salt, g.Offset, g.After, g.Last, len(g.Entries))
		if _, err := l.writer.file.WriteAt(b, g.Offset); err != nil {
			return err
		}
	}
	if err := l.writer.file.Sync(); err != nil {
		return err
	}
	if err := l.folder.Sync(); err != nil {
		return err
	}
	return l.writeHead(first)
}

// removeLeftovers finishes what a crash interrupted: a trim, or the making of a file.
func (l *Log) removeLeftovers(files map[string]int64, first uint64) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		placed, draft := strings.CutSuffix(name, disk.DraftSuffix)
		number, isSegment := segment.ParseName(placed)
		if isSegment && (draft || number < first) {
			if err := l.folder.Remove(name); err != nil {
				return err
			}
		}
	}
	return nil
}
