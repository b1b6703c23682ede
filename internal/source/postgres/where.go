package postgres

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/logplayer/logplayer/internal/base/problem"
	"github.com/logplayer/logplayer/internal/connector"
	"github.com/logplayer/logplayer/internal/driver/pg"
)

// columnsIn returns the names that a `where` uses, in order.
func columnsIn(where string) ([]string, error) {
	if where == "" {
		return nil, nil
	}
	tree, err := parser.Parse(where)
	if err != nil {
		return nil, problem.Errorf("%s", firstLine(err)).Fix("It is not SQL: write as in country == 'DE' && deleted_at == nil")
	}
	return namesIn(tree.Node), nil
}

// implies reports whether a `where` has each of the terms that another joins with &&, and so takes no row that the other does not.
func implies(where, other string) bool {
	own := termsOf(where)
	return !slices.ContainsFunc(termsOf(other), func(term string) bool { return !slices.Contains(own, term) })
}

func termsOf(where string) []string {
	if where == "" {
		return nil
	}
	var split func(ast.Node) []string
	split = func(n ast.Node) []string {
		if pair, ok := n.(*ast.BinaryNode); ok && (pair.Operator == "&&" || pair.Operator == "and") {
			return append(split(pair.Left), split(pair.Right)...)
		}
		return []string{n.String()}
	}
	tree, _ := parser.Parse(where) // the config has checked it
	return split(tree.Node)
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}

type visitor func(*ast.Node)

func (v visitor) Visit(n *ast.Node) { v(n) }

func namesIn(n ast.Node) (names []string) {
	ast.Walk(&n, visitor(func(n *ast.Node) {
		if id, ok := (*n).(*ast.IdentifierNode); ok {
			names = append(names, id.Value)
		}
	}))
	slices.Sort(names)
	return slices.Compact(names)
}

// withNulls returns an expression that is true where n has the wanted value. As in SQL, a comparison has neither value
// if one of its columns is NULL, unless it asks about that.
func withNulls(n ast.Node, wanted bool) string {
	if not, ok := n.(*ast.UnaryNode); ok && (not.Operator == "!" || not.Operator == "not") {
		return withNulls(not.Node, !wanted)
	}
	if pair, ok := n.(*ast.BinaryNode); ok && slices.Contains([]string{"&&", "and", "||", "or"}, pair.Operator) {
		operator := " || "
		if isAnd := pair.Operator == "&&" || pair.Operator == "and"; isAnd == wanted {
			operator = " && "
		}
		return "(" + withNulls(pair.Left, wanted) + operator + withNulls(pair.Right, wanted) + ")"
	}
	var guards string
	for _, name := range namesIn(n) {
		if !expectsNull(n) {
			guards += name + " != nil && "
		}
	}
	return fmt.Sprintf("(%s(%v) == %t)", guards, n, wanted)
}

func expectsNull(n ast.Node) (found bool) {
	ast.Walk(&n, visitor(func(n *ast.Node) {
		_, isNil := (*n).(*ast.NilNode)
		binary, isBinary := (*n).(*ast.BinaryNode)
		found = found || isNil || isBinary && binary.Operator == "??"
	}))
	return found
}

// A condition is a table's `where`, for rows with some columns. It is for one goroutine.
type condition struct {
	program *vm.Program
	machine vm.VM
	inputs  []input
	values  map[string]any
}

type input struct {
	name  string
	place int
	parse func(text string) any
}

// parserOf returns what a value is in a `where`: a boolean, a number, or else its text form.
func parserOf(a attribute) func(string) any {
	switch a.Native.Base {
	case "boolean":
		return func(text string) any { return text == "t" }
	case "smallint", "integer", "bigint":
		return func(text string) any { n, _ := strconv.Atoi(text); return n } // the server has spelled it
	case "real", "double precision", "numeric":
		return func(text string) any { f, _ := strconv.ParseFloat(text, 64); return f } // one that is too large is infinite
	case "character", "bpchar":
		return func(text string) any { return strings.TrimRight(text, " ") }
	}
	return func(text string) any { return text }
}

// newCondition returns nil for a table that has no `where`.
func (t tableState) newCondition(columns []attribute) (c *condition, err error) {
	if t.filter.Where == "" {
		return nil, nil
	}
	c = &condition{values: map[string]any{}}
	options, numbers := []expr.Option{expr.DisableBuiltin("now")}, t.tested()
	for i, name := range t.filter.whereColumns() {
		place := slices.IndexFunc(columns, func(a attribute) bool { return a.Number == numbers[i] })
		if place < 0 {
			return nil, problem.Errorf("its `where` uses the column %q, which it lacks or which is generated", name).Fix("Correct the `where`")
		}
		c.inputs = append(c.inputs, input{name, place, parserOf(columns[place])})
		c.values[name], options = c.inputs[i].parse(""), append(options, expr.DisableBuiltin(name))
	}
	// It is checked with the columns' types, and run without them, since any value may be NULL.
	_, err = expr.Compile(t.filter.Where, append(slices.Clip(options), expr.Env(c.values), expr.AsBool())...)
	if err == nil {
		tree, _ := parser.Parse(t.filter.Where) // it has just been compiled
		c.program, err = expr.Compile(withNulls(tree.Node, true), options...)
	}
	if err != nil {
		return nil, problem.Errorf("its `where` does not fit its columns: %s", firstLine(err)).Fix("Correct the `where`")
	}
	return c, nil
}

// errWhere leaves out the library's own text, which may have a value that must not leave.
var errWhere = fmt.Errorf("%w: its table's `where` fails on it", connector.ErrUnfit)

// takes may be called on nil.
func (c *condition) takes(row pg.Row) (bool, error) {
	if c == nil {
		return true, nil
	}
	for _, in := range c.inputs {
		c.values[in.name] = nil
		if row[in.place] != nil {
			c.values[in.name] = in.parse(string(row[in.place]))
		}
	}
	result, err := c.machine.Run(c.program, c.values)
	if err != nil {
		return false, errWhere
	}
	return result == true, nil
}
