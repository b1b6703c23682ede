package report

// A Bound is what a figure should reach. The zero Bound asks nothing.
type Bound struct {
	Is    string  `json:"is"`
	Limit float64 `json:"limit"`
}

// AtMost returns the bound that the limit and anything lower meet.
func AtMost(limit float64) Bound { return Bound{"<=", limit} }

// Under returns the bound that only a lower figure meets.
func Under(limit float64) Bound { return Bound{"<", limit} }

// AtLeast returns the bound that the limit and anything higher meet.
func AtLeast(limit float64) Bound { return Bound{">=", limit} }

// Over returns the bound that only a higher figure meets.
func Over(limit float64) Bound { return Bound{">", limit} }

func (b Bound) metBy(figure float64) bool {
	switch b.Is {
	case "<=":
		return figure <= b.Limit
	case "<":
		return figure < b.Limit
	case ">=":
		return figure >= b.Limit
	case ">":
		return figure > b.Limit
	}
	return true
}

// Times is the unit of a ratio.
const Times = "×"

// A Row is a figure beside what it must reach, and what it aims for.
type Row struct {
	Name   string  `json:"name"`
	Figure float64 `json:"figure"`
	Unit   string  `json:"unit"`
	Must   Bound   `json:"must,omitzero"`
	Aim    Bound   `json:"aim,omitzero"`
	Short  bool    `json:"short"`
}

// Judge adds a row.
func (r *Report) Judge(row Row) {
	row.Short = !row.Must.metBy(row.Figure)
	r.Rows = append(r.Rows, row)
}

// Short counts the rows that miss what they must reach.
func (r *Report) Short() (n int) {
	for _, row := range r.Rows {
		if row.Short {
			n++
		}
	}
	return n
}
