package partition

import "slices"

// An Epoch is the records that one leader has appended. It ends where the next starts.
type Epoch struct {
	Number int32
	Start  int64
}

// Epochs are a partition's latest epochs, the newest first. An offset and its epoch name one record, and all before it.
type Epochs []Epoch

// Find returns the index of the epoch that contains an offset, or -1.
func (e Epochs) Find(offset int64) int {
	return slices.IndexFunc(e, func(epoch Epoch) bool { return epoch.Start <= offset })
}

// maxDeleted is how many epochs are remembered after retention has taken their records.
const maxDeleted = 64

// withDeleted adds the epochs of deleted records, which a broker has forgotten, from an earlier list.
func (e Epochs) withDeleted(earlier Epochs) Epochs {
	all := slices.Clone(e)
	for _, epoch := range earlier {
		switch oldest := &all[len(all)-1]; {
		case epoch.Start >= oldest.Start || len(all) == len(e)+maxDeleted:
		case epoch.Number == oldest.Number:
			oldest.Start = epoch.Start
		default:
			all = append(all, epoch)
		}
	}
	return all
}

// Encode returns the form that DecodeEpochs reads.
func (e Epochs) Encode() (note []byte) {
	for _, epoch := range e {
		note = appendVarints(note, uint64(epoch.Number), uint64(epoch.Start))
	}
	return note
}

// DecodeEpochs reads pairs of varints.
func DecodeEpochs(note []byte) (e Epochs) {
	for numbers := readVarints(nil, note); len(numbers) >= 2; numbers = numbers[2:] {
		e = append(e, Epoch{int32(numbers[0]), int64(numbers[1])})
	}
	return e
}

// An Extent is what a partition holds at one moment: the offsets from Start up to End, and their epochs.
type Extent struct {
	Start, End int64
	Epochs     Epochs
}

// Shared returns how many of the first n records of an earlier history the partition still has, or had until retention
// took them. That is fewer than n only after an unclean election. If retention has taken the place at which the two
// part, or records that follow the n, it returns false.
func (x Extent) Shared(n int64, earlier Epochs) (shared int64, certain bool) {
	shared = min(n, x.End)
	for _, epoch := range slices.Concat(earlier, x.Epochs) {
		offset := max(epoch.Start, x.Start)
		then, now := earlier.Find(offset), x.Epochs.Find(offset)
		if offset < shared && then >= 0 && now >= 0 && earlier[then].Number != x.Epochs[now].Number {
			shared = offset
		}
	}
	if shared == n {
		return n, n >= x.Start
	}
	return shared, x.Start == 0 || shared > x.Start
}
