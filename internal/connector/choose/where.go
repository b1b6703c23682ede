package choose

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
	"github.com/logplayer/logplayer/internal/base/sqlrow"
	"github.com/logplayer/logplayer/internal/connector"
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

// Implies reports whether a `where` has each of the terms that another joins with &&, and so takes no row that the other does not.
func Implies(where, other string) bool {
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

// A Condition is a table's `where`, for rows with some columns. It is for one goroutine.
type Condition struct {
	program *vm.Program
	machine vm.VM
	inputs  []Input
	values  map[string]any
}

// An Input is a column that a `where` uses. Its place in a row is -1 if there is none.
type Input struct {
	Name  string
	Place int
	Parse func(text string) any
}

// NewCondition is given the `where` and its columns, in the order of WhereColumns.
func NewCondition(where string, inputs []Input) (*Condition, error) {
	c := &Condition{inputs: inputs, values: map[string]any{}}
	options := []expr.Option{expr.DisableBuiltin("now")}
	for _, in := range inputs {
		if in.Place < 0 {
			return nil, problem.Errorf("its `where` uses the column %q, which it lacks or which is generated", in.Name).Fix("Correct the `where`")
		}
		c.values[in.Name], options = in.Parse(""), append(options, expr.DisableBuiltin(in.Name))
	}
	// It is checked with the columns' types, and run without them, since any value may be NULL.
	_, err := expr.Compile(where, append(slices.Clip(options), expr.Env(c.values), expr.AsBool())...)
	if err == nil {
		tree, _ := parser.Parse(where) // it has just been compiled
		c.program, err = expr.Compile(withNulls(tree.Node, true), options...)
	}
	if err != nil {
		return nil, problem.Errorf("its `where` does not fit its columns: %s", firstLine(err)).Fix("Correct the `where`")
	}
	return c, nil
}

// These say what a text form is in a `where`. The server has spelled it, and a float that is too large is infinite.
var (
	AsBoolean = func(text string) any { return text == "t" }
	AsInteger = func(text string) any { n, _ := strconv.Atoi(text); return n }
	AsFloat   = func(text string) any { f, _ := strconv.ParseFloat(text, 64); return f }
	AsText    = func(text string) any { return text }
)

// errWhere leaves out the library's own text, which may have a value that must not leave.
var errWhere = fmt.Errorf("%w: its table's `where` fails on it", connector.ErrUnfit)

// Takes may be called on nil.
func (c *Condition) Takes(row sqlrow.Row) (bool, error) {
	if c == nil {
		return true, nil
	}
	for _, in := range c.inputs {
		c.values[in.Name] = nil
		if row[in.Place] != nil {
			c.values[in.Name] = in.Parse(string(row[in.Place]))
		}
	}
	result, err := c.machine.Run(c.program, c.values)
	if err != nil {
		return false, errWhere
	}
	return result == true, nil
}
