package postgres

// A server that is restored from a copy of its files keeps its identifier, its timeline and its slot.
// Once its WAL has grown past the checkpoint again, only the content shows that it has another history.
//
// The restored slot is no further than the moment of the copy. So each stream starts from the slot's own
// place, and reads again what lies between that and the checkpoint. The checkpoint names the last
// transaction that was sent before it, by its place, its id and its commit time in microseconds. WAL is only
// appended to, so a server that sends that transaction again has all that came before it too.

// A transactionMark identifies one transaction of a server's history.
type transactionMark struct {
	// LSN is where its commit record starts.
	LSN LSN `json:"lsn"`
	// Hash is that of the message that began it. With 0, the mark only says that none came after LSN.
	Hash uint64 `json:"hash,omitempty"`
}

// An overlap checks the transactions that a stream sends before it reaches the checkpoint.
type overlap struct {
	last transactionMark
	// end is where the transactions that are new begin to commit.
	end LSN
	// awaited means that the server has yet to send the last transaction again.
	awaited bool
}

// newOverlap returns the overlap of a slot's place with a checkpoint. A slot that is past the last
// transaction was told so by this source, and so is of the history that has it.
func newOverlap(slot, checkpoint LSN, last transactionMark) *overlap {
	return &overlap{last: last, end: max(checkpoint, last.LSN+1), awaited: last.Hash != 0 && slot <= last.LSN}
}

// agrees takes a transaction with changes that commits before the end, and reports whether the
// log's history can have it.
func (o *overlap) agrees(sent transactionMark) bool {
	if sent == o.last {
		o.awaited = false
	}
	return sent.LSN < o.last.LSN || sent.LSN == o.last.LSN && (o.last.Hash == 0 || sent == o.last)
}
