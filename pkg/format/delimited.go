package format

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"braid/pkg/row"
)

var errQuotes = errors.New("a quoted field does not end in a quote")

// delimitedWriter is the syntax of one line of CSV, without its line break.
// NULL is an empty field, bytes are in base64, and times are counted as in Connect.
type delimitedWriter struct{ delimiter string }

func (w delimitedWriter) fields(dst []byte, n *node, r row.Row) ([]byte, int) {
	for i, v := range r {
		if i > 0 {
			dst = append(dst, w.delimiter...)
		}
		start, t := len(dst), &n.typ.Fields[i].Type
		switch k := v.Kind(); {
		case k == row.Null:
			continue
		case !conforms(t, v, 0):
			return dst, i
		case k == row.Bool:
			dst = strconv.AppendBool(dst, v.Bool())
		case k == row.Float64:
			dst = AppendJavaDouble(dst, v.Float())
		case k == row.Bytes:
			dst = base64.StdEncoding.AppendEncode(dst, []byte(v.Str()))
		case connectKinds[k] != "":
			count, ok := counter(t).toLong(v)
			if dst = strconv.AppendInt(dst, count, 10); !ok {
				return dst, i
			}
		default:
			dst = row.AppendText(dst, v)
		}
		if text := row.Borrow(dst[start:]); text == "" || strings.ContainsAny(text, "\"\r\n") || strings.Contains(text, w.delimiter) {
			dst = append(dst[:start], `"`+strings.ReplaceAll(text, `"`, `""`)+`"`...)
		}
	}
	return dst, allFit
}

// readDelimited appends the fields of a line, which must have one for each column.
func readDelimited(dst row.Row, columns []row.Column, delimiter, line string) (row.Row, error) {
	line = strings.TrimRight(line, "\r\n")
	for i := range columns {
		text, quoted, rest, err := cutField(line, delimiter)
		if err != nil {
			return dst, err
		}
		var more bool
		if line, more = strings.CutPrefix(rest, delimiter); !more && rest != "" {
			return dst, errQuotes
		} else if more == (i == len(columns)-1) {
			return dst, fmt.Errorf("it does not have %d fields", len(columns))
		}
		var v row.Value
		if t := &columns[i].Type; text != "" || quoted && (t.Kind == row.Text || t.Kind == row.Bytes) {
			if v, err = parseField(t, text); err != nil {
				return dst, inColumn(columns[i].Name, err)
			}
		}
		dst = append(dst, v)
	}
	return dst, nil
}

// cutField returns a line's first field, and the rest from its delimiter on.
func cutField(line, delimiter string) (text string, quoted bool, rest string, err error) {
	if !strings.HasPrefix(line, `"`) {
		text, _, _ = strings.Cut(line, delimiter)
		return text, false, line[len(text):], nil
	}
	for end := 1; end < len(line); end++ {
		if strings.HasPrefix(line[end:], `""`) {
			end++
		} else if line[end] == '"' {
			return strings.ReplaceAll(line[1:end], `""`, `"`), true, line[end+1:], nil
		}
	}
	return "", true, "", errQuotes
}

func parseField(t *row.Type, text string) (row.Value, error) {
	switch {
	case t.Kind == row.Bytes:
		if b, err := base64.StdEncoding.DecodeString(text); err == nil {
			return row.NewString(row.Bytes, row.Borrow(b)), nil
		}
	case t.Kind == row.Float64:
		return fromString(t, text)
	case connectKinds[t.Kind] != "":
		count, err := strconv.ParseInt(text, 10, 64)
		if v, ok := counter(t).fromLong(count); ok && err == nil {
			return v, nil
		}
	default:
		return parseExactly(t, text)
	}
	return row.Value{}, notA(t)
}

// AppendJavaDouble writes as Java does: always with a point, and with an exponent below 0.001 and from ten million up.
func AppendJavaDouble(dst []byte, f float64) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return row.AppendText(dst, row.NewFloat(row.Float64, f))
	}
	form := byte('f')
	if abs := math.Abs(f); abs != 0 && (abs < 1e-3 || abs >= 1e7) {
		form = 'e'
	}
	digits, exponent, scientific := strings.Cut(strconv.FormatFloat(f, form, -1, 64), "e")
	if dst = append(dst, digits...); !strings.Contains(digits, ".") {
		dst = append(dst, ".0"...)
	}
	if power, _ := strconv.ParseInt(exponent, 10, 64); scientific {
		dst = strconv.AppendInt(append(dst, 'E'), power, 10)
	}
	return dst
}
