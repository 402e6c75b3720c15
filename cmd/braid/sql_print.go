package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"braid/pkg/api"
)

// resultPrinter shows the responses of one call as they arrive.
type resultPrinter interface {
	print(*api.ExecuteResponse) error
}

// jsonResults prints an object on a line for each message, note, header and row.
type jsonResults struct{ *cli }

func (j jsonResults) print(response *api.ExecuteResponse) error {
	if response.GetMessage() != "" || response.GetNote() != "" || response.GetColumns() != nil {
		return j.show(response, nil)
	}
	lines := json.NewEncoder(j.out)
	lines.SetEscapeHTML(false)
	for _, r := range response.GetRows().GetRows() {
		member := "row"
		if r.Deleted {
			member = "deleted"
		}
		if err := lines.Encode(map[string]json.RawMessage{member: json.RawMessage(r.Json)}); err != nil {
			return err
		}
	}
	return nil
}

// widestPadded keeps one long value from pushing all later rows apart.
const widestPadded = 60

// textResults prints rows in columns, which are as wide as the rows so far need.
type textResults struct {
	*cli
	// header is held back until the first rows show how wide the columns are.
	header []string
	widths []int
}

func (t *textResults) print(response *api.ExecuteResponse) error {
	switch event := response.Event.(type) {
	case *api.ExecuteResponse_Message:
		t.printf("%s\n", event.Message)
	case *api.ExecuteResponse_Note:
		fmt.Fprintln(t.errOut, "note:", event.Note)
	case *api.ExecuteResponse_Columns:
		t.header, t.widths = event.Columns.Names, make([]int, len(event.Columns.Names))
		t.measure(t.header)
	case *api.ExecuteResponse_Rows, *api.ExecuteResponse_End:
		return t.printRows(response.GetRows().GetRows())
	}
	return nil
}

func (t *textResults) printRows(rows []*api.ResultRow) error {
	for _, r := range rows {
		t.measure(r.Cells)
	}
	var text strings.Builder
	if t.header != nil {
		rules := make([]string, len(t.widths))
		for i, n := range t.widths {
			rules[i] = strings.Repeat("-", n)
		}
		text.WriteString(t.line(t.header) + strings.Join(rules, "-+-") + "\n")
		t.header = nil
	}
	for _, r := range rows {
		text.WriteString(t.line(r.Cells))
	}
	_, err := fmt.Fprint(t.out, text.String())
	return err
}

// measure widens the columns for some cells, in which it spells out the characters that would steer a terminal.
func (t *textResults) measure(cells []string) {
	for i, cell := range cells {
		if strings.ContainsFunc(cell, unicode.IsControl) {
			cells[i] = strconv.QuoteToGraphic(cell)
		}
		t.widths[i] = max(t.widths[i], min(widestPadded, cellWidth(cells[i])))
	}
}

func (t *textResults) line(cells []string) string {
	padded := make([]string, len(cells))
	for i, cell := range cells {
		padded[i] = cell + strings.Repeat(" ", max(0, t.widths[i]-cellWidth(cell)))
	}
	return strings.TrimRight(strings.Join(padded, " | "), " ") + "\n"
}

func cellWidth(cell string) (n int) {
	for _, char := range cell {
		if kind := width.LookupRune(char).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n += 2
		} else if !unicode.Is(unicode.Mn, char) {
			n++
		}
	}
	return n
}
