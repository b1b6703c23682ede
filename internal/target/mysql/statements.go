package mysql

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// packetSize is where longer statements stop being faster.
	packetSize = 96 << 10
	// deletesAtOnce keeps the optimizer from giving up on the index.
	deletesAtOnce = 500
	// Strict mode lets some changes of a value pass with a note.
	showWarnings = ";SHOW WARNINGS;"
	// packetSlack is for the statements around one that is as long as can be.
	packetSlack = 256
)

// flush hands all that waits to the sender.
func (b *batch) flush() error {
	err := b.addReplaced()
	if err == nil {
		err = b.sendChanges()
	}
	return aboutTable(b.shown, err)
}

// sendChanges is flush, except that a delete keeps waiting for its put.
func (b *batch) sendChanges() error {
	if err := b.writeChanges(); err != nil {
		return err
	}
	return b.send(0)
}

// writeChanges turns each run of puts or of deletes into as few statements as can be.
func (b *batch) writeChanges() error {
	changes := slices.DeleteFunc(b.changes, func(c change) bool { return c.isOutdated })
	if b.regroups { // with the deletes first
		var puts []change
		changes = slices.DeleteFunc(changes, func(c change) bool {
			if !c.isDelete {
				puts = append(puts, c)
			}
			return !c.isDelete
		})
		changes = append(changes, puts...)
	}
	var statement []byte
	for len(changes) > 0 {
		head, separator, tail, most := b.insert, ",", b.onDuplicate, len(changes)
		isDelete := changes[0].isDelete
		if isDelete {
			head, separator, tail, most = "DELETE FROM "+b.quoted+" WHERE ", " OR ", "", deletesAtOnce
		}
		if isDelete && len(b.key) == 0 {
			tail, most = " LIMIT 1", 1
		}
		size := b.fullPacket()
		if !isDelete && b.loader.takes(most) {
			size, most = min(loadSize, b.maxPacket-2*packetSlack), mostLoadedRows
		}
		statement = append(append(statement[:0], head...), b.text[changes[0].start:changes[0].end]...)
		n := 1
		for ; n < min(most, len(changes)) && changes[n].isDelete == isDelete; n++ {
			next := b.text[changes[n].start:changes[n].end]
			if len(statement)+len(next)+len(tail) > size {
				break
			}
			statement = append(append(statement, separator...), next...)
		}
		statement = append(statement, tail...)
		var err error
		if !isDelete && b.loader.takes(n) {
			err = b.sendLoad(statement, n)
		} else {
			err = b.queue(string(statement))
		}
		if err != nil {
			return err
		}
		changes = changes[n:]
	}
	b.changes, b.text = b.changes[:0], b.text[:0]
	clear(b.latest)
	return nil
}

func (b *batch) fullPacket() int { return min(packetSize, b.maxPacket-2*packetSlack) }

// queue adds a statement to the packet. Any row that it returns is taken for a warning.
func (b *batch) queue(statement string) error {
	if needed := len(statement) + packetSlack; needed > b.maxPacket {
		const mebibyte = 1 << 20
		return rejectUntil(b.shown, fmt.Sprintf("a row needs a statement of %d bytes, and the server's max_allowed_packet is %d", needed, b.maxPacket),
			fmt.Sprintf("Run, and put in the server's config: SET GLOBAL max_allowed_packet = %d", (needed/mebibyte+1)*mebibyte))
	}
	if len(b.packet)+len(statement) > b.fullPacket() {
		if err := b.send(0); err != nil {
			return err
		}
	}
	b.packet = append(append(b.packet, statement...), showWarnings...)
	return nil
}

// send hands the packet to the sender. It may change so many values.
func (b *batch) send(changedValues int) error {
	if len(b.packet) == 0 {
		return nil
	}
	statements := string(b.packet[:len(b.packet)-1])
	b.packet = b.packet[:0]
	return b.sender.send(packet{table: b.shown, statements: statements, changedValues: changedValues})
}

// sendLoad hands the sender an INSERT of so many rows as a packet of its own.
func (b *batch) sendLoad(insert []byte, rows int) error {
	if err := b.send(0); err != nil {
		return err
	}
	statements := string(insert) + strings.TrimSuffix(showWarnings, ";")
	tuples := statements[len(b.insert) : len(insert)-len(b.onDuplicate)]
	return b.sender.send(packet{table: b.shown, statements: statements, load: load{b.loader, tuples, rows}})
}

// runLeniently runs a statement with the error values of so many enums, for each of which the server warns once.
func (b *batch) runLeniently(statement string, enumErrors int) error {
	err := b.sendChanges()
	if err == nil {
		err = b.queue("SET @logplayer_mode = @@sql_mode, sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES';" + statement)
	}
	if err != nil {
		return err
	}
	b.packet = append(b.packet, "SET sql_mode = @logplayer_mode;"...)
	return b.send(enumErrors)
}
