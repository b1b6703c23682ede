package postgres

import "github.com/logplayer/logplayer/internal/connector"

// A checkpointDetail ties the checkpoint's LSN to one history of one server.
type checkpointDetail struct {
	System   string `json:"system"`
	Timeline int32  `json:"timeline"`
	// Last is the latest transaction in which the server sent a change, of whatever table.
	Last transactionMark `json:"last"`
}

// A tableDetail is what it takes to follow a table, and to notice its migrations.
type tableDetail struct {
	Shape shape `json:"shape"`
	// MoneyScale is how many decimals its amounts of money have. Without it they are the C locale's text.
	MoneyScale *int `json:"money_scale,omitempty"`
	// Retired are the columns dropped since the copy. Targets still have their values.
	Retired []string `json:"retired,omitempty"`
}

func (d *tableDetail) KeyColumns() []string { return d.Shape.Key }

// A tableState is a connector.TableState with its detail at hand.
type tableState struct {
	Placement connector.Placement
	Diverged  string
	tableDetail
}

func stateOf(stored connector.TableState) tableState {
	return tableState{stored.Placement, stored.Diverged, *stored.Detail.(*tableDetail)}
}

func (p tableState) stored() *connector.TableState {
	return &connector.TableState{Placement: p.Placement, Diverged: p.Diverged, Detail: &p.tableDetail}
}

// columnNumbers supplies what the stream's descriptions lack. A name keeps its number unless the table diverges.
func (p tableState) columnNumbers() map[string]int {
	numbers := map[string]int{}
	if p.Diverged == "" {
		for _, c := range p.Shape.Columns {
			numbers[c.Name] = c.Number
		}
	}
	return numbers
}
