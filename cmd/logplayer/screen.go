package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"
)

// A screen is where text goes. The zero value is a pipe, where a line stays whole for grep.
type screen struct {
	width  int
	colour bool
}

func stdoutScreen() screen {
	width, _, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil {
		return screen{}
	}
	return screen{width: width, colour: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// paragraph returns printable text, broken at spaces to fit. A command that would be broken starts
// a line of its own, so that it can be copied.
func (s screen) paragraph(text string) string {
	const indent = "\n  "
	var lines []string
	rest := []rune(printable(text))
	for room := s.width; s.width > 20 && len(rest) > room; room = s.width - len(indent) + 1 {
		fits := string(rest[:room+1])
		end := strings.LastIndex(fits, " logplayer ")
		if end < len(indent) {
			end = strings.LastIndex(fits, " ")
		}
		if end < len(indent) {
			lines, rest = append(lines, string(rest[:room])), rest[room:]
		} else {
			lines, rest = append(lines, fits[:end]), rest[utf8.RuneCountInString(fits[:end])+1:]
		}
	}
	return strings.Join(append(lines, string(rest)), indent) + "\n"
}

// Colours of paint.
const (
	red    = "31"
	yellow = "33"
)

func (s screen) paint(colour, text string) string {
	if !s.colour {
		return text
	}
	return "\x1b[1;" + colour + "m" + text + "\x1b[m"
}

// table lines up the rows under the words of the head, and makes each cell printable.
func table(head string, rows [][]string) string {
	var b strings.Builder
	out := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, strings.ReplaceAll(head, " ", "\t"))
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		fmt.Fprintln(out, strings.Join(cells, "\t"))
	}
	_ = out.Flush() // a Builder takes everything
	return b.String()
}

// shorten keeps both ends of a text, where names tend to differ.
func shorten(text string, most int) string {
	runes := []rune(text)
	if len(runes) <= most {
		return text
	}
	return string(runes[:most/2]) + "…" + string(runes[len(runes)-(most-1)/2:])
}

// atMost splits a list into the part to show and the rest.
func atMost[T any](list []T, most int, all bool) (shown, rest []T) {
	if all || len(list) <= most {
		return list, nil
	}
	return list[:most], list[most:]
}

// printableJSON is printable for compact JSON, whose meaning it keeps.
func printableJSON(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
