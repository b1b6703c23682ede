package mysql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Type is a column's, with nothing that only changes how a value is shown, such as int(11) or zerofill. It keeps
// tinyint(1), which drivers take for a boolean.
type Type struct {
	// Name is in lower case, and is the one that the catalog has among its synonyms.
	Name string
	// Size is a length, a precision, or the digits of a fraction of a second. Scale is a decimal's.
	Size, Scale int
	IsUnsigned  bool
	// Labels are an enum's or a set's.
	Labels []string
}

// A Family has the types whose values are read alike.
type Family uint8

// The families.
const (
	Unknown Family = iota
	Integer
	Year
	Decimal
	Float
	Double
	Bit
	Text
	Binary
	Geometry
	JSON
	Enum
	Set
	Date
	DateTime
	Timestamp
	Time
	// These are MariaDB's own.
	UUID
	Inet
)

var families = map[string]Family{
	"tinyint": Integer, "smallint": Integer, "mediumint": Integer, "int": Integer, "bigint": Integer, "year": Year,
	"decimal": Decimal, "float": Float, "double": Double, "bit": Bit,
	"char": Text, "varchar": Text, "tinytext": Text, "text": Text, "mediumtext": Text, "longtext": Text,
	"binary": Binary, "varbinary": Binary, "tinyblob": Binary, "blob": Binary, "mediumblob": Binary, "longblob": Binary, "vector": Binary,
	"geometry": Geometry, "point": Geometry, "linestring": Geometry, "polygon": Geometry,
	"multipoint": Geometry, "multilinestring": Geometry, "multipolygon": Geometry, "geometrycollection": Geometry,
	"json": JSON, "enum": Enum, "set": Set, "date": Date, "datetime": DateTime, "timestamp": Timestamp, "time": Time,
	"uuid": UUID, "inet4": Inet, "inet6": Inet,
}

var synonyms = map[string]string{
	"integer": "int", "bool": "tinyint", "boolean": "tinyint", "numeric": "decimal", "dec": "decimal", "geomcollection": "geometrycollection",
}

// Family returns Unknown for a type that this release cannot read.
func (t Type) Family() Family { return families[t.Name] }

// ParseType reads a type as the catalog or String writes it.
func ParseType(text string) (Type, error) {
	t, rest, ok := ReadType(Syntax{}.Tokens(text, len(text)))
	if !ok || len(rest) > 0 || strings.HasSuffix(text, "*/") { // MariaDB marks a format of its own with a comment
		return Type{}, fmt.Errorf("LogPlayer cannot read the type %.100s", text)
	}
	return t, nil
}

// ReadType reads the type with which a column's definition starts. It reports false for one that only the server could resolve.
func ReadType(tokens []Token) (t Type, rest []Token, ok bool) {
	if len(tokens) == 0 || tokens[0].Kind != Word {
		return t, nil, false
	}
	t.Name, rest = strings.ToLower(tokens[0].Text), tokens[1:]
	if synonym := synonyms[t.Name]; synonym != "" {
		t.Name = synonym
	}
	if t.Name == "double" && len(rest) > 0 && rest[0].Is("precision") {
		rest = rest[1:]
	}
	var numbers []int
	for opening := "("; len(rest) >= 3 && rest[0].Is(opening); opening = "," {
		if n, err := strconv.Atoi(rest[1].Text); rest[1].Kind == String {
			t.Labels = append(t.Labels, strings.TrimRight(rest[1].Text, " "))
		} else if err == nil {
			numbers = append(numbers, n)
		} else {
			return t, nil, false
		}
		rest = rest[2:]
		if rest[0].Is(")") {
			rest = rest[1:]
			break
		}
	}
	for ; len(rest) > 0 && rest[0].Is("unsigned", "zerofill", "signed"); rest = rest[1:] {
		t.IsUnsigned = t.IsUnsigned || !rest[0].Is("signed")
	}
	if tokens[0].Is("bool", "boolean") {
		numbers = []int{1}
	}
	ok = t.takeNumbers(numbers)
	return t, rest, ok && t.Family() != Unknown
}

func (t *Type) takeNumbers(numbers []int) (ok bool) {
	given := len(numbers)
	numbers = append(numbers, 0, 0)
	switch family := t.Family(); {
	case family == Year:
		return given == 0 || numbers[0] == 4
	case family == Float || family == Double:
		return given != 1 // which chooses between the two
	case t.Name == "tinyint" && numbers[0] == 1 && !t.IsUnsigned:
		t.Size = 1
	case family == Integer:
	case family == Decimal && given == 0:
		t.Size = 10
	case given == 0 && (family == Bit || t.Name == "char" || t.Name == "binary"):
		t.Size = 1
	case strings.HasSuffix(t.Name, "text") || strings.HasSuffix(t.Name, "blob"):
		return given == 0 // a length chooses among them
	default:
		t.Size, t.Scale = numbers[0], numbers[1]
	}
	return true
}

// String returns the type for a schema, or for a statement in a session of Connect.
func (t Type) String() string {
	text := t.Name
	switch {
	case t.Labels != nil:
		escape := strings.NewReplacer(`\`, `\\`, "'", "''", "\x00", `\0`, "\n", `\n`, "\r", `\r`)
		var labels []string
		for _, label := range t.Labels {
			labels = append(labels, "'"+escape.Replace(label)+"'")
		}
		text += "(" + strings.Join(labels, ",") + ")"
	case t.Family() == Decimal:
		text += fmt.Sprintf("(%d,%d)", t.Size, t.Scale)
	case t.Size > 0 || slices.Contains([]string{"char", "varchar", "binary", "varbinary"}, t.Name):
		text += fmt.Sprintf("(%d)", t.Size)
	}
	if t.IsUnsigned {
		text += " unsigned"
	}
	return text
}

var (
	// integers has each one's logical type when it is signed, and when it is not.
	integers = map[string][2]string{
		"tinyint": {"short", "short"}, "smallint": {"short", "integer"}, "mediumint": {"integer", "integer"},
		"int": {"integer", "long"}, "bigint": {"long", "decimal(20,0)"},
	}
	logicalTypes = map[Family]string{
		Year: "short", Float: "float", Double: "double", Binary: "binary", Geometry: "binary", JSON: "json", Enum: "enum",
		Date: "date", DateTime: "timestamp_ntz", Timestamp: "timestamp", UUID: "uuid",
		Time: "interval", // since it may be negative, or over 24 hours
	}
)

// Logical returns the logical type that holds every value.
func (t Type) Logical() string {
	switch family := t.Family(); {
	case family == Integer && t.IsUnsigned:
		return integers[t.Name][1]
	case family == Integer:
		return integers[t.Name][0]
	case family == Decimal:
		return fmt.Sprintf("decimal(%d,%d)", t.Size, t.Scale)
	case family == Bit && t.Size == 1:
		return "boolean"
	case logicalTypes[family] != "":
		return logicalTypes[family]
	}
	return "string"
}
