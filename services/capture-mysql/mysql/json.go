package mysql

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"braid/pkg/row"
)

// The types of a value in MySQL's binary JSON.
const (
	jsonSmallObject = iota
	jsonLargeObject
	jsonSmallArray
	jsonLargeArray
	jsonLiteral
	jsonInt16
	jsonUint16
	jsonInt32
	jsonUint32
	jsonInt64
	jsonUint64
	jsonDouble
	jsonString
	jsonOpaque = 15
)

// deepestJSON is the server's own limit.
const deepestJSON = 100

// appendJSON adds the very text that the server prints for a binary document, so that the log and a query agree.
func appendJSON(dst, raw []byte) (text []byte, ok bool) {
	if len(raw) == 0 { // what a NOT NULL column is given in place of NULL
		return append(dst, "null"...), true
	}
	// Only a damaged document, whose values overlap, grows by more.
	w := jsonWriter{out: dst, limit: len(dst) + 8*len(raw) + 256}
	ok = w.value(raw[0], raw[1:], 0)
	return w.out, ok && utf8.Valid(w.out[len(dst):])
}

type jsonWriter struct {
	out   []byte
	limit int
}

func (w *jsonWriter) value(kind byte, data []byte, depth int) (ok bool) {
	in := cursor{rest: data}
	switch kind {
	case jsonSmallObject, jsonLargeObject, jsonSmallArray, jsonLargeArray:
		return depth < deepestJSON && w.container(kind <= jsonLargeObject, 2<<(kind&1), data, depth+1)
	case jsonLiteral:
		w.out = append(w.out, [...]string{"null", "true", "false"}[min(in.uint(1), 2)]...)
	case jsonInt16, jsonInt32, jsonInt64:
		size := 2 << ((kind - jsonInt16) / 2)
		w.out = strconv.AppendInt(w.out, int64(in.uint(size)<<(64-8*size))>>(64-8*size), 10)
	case jsonUint16, jsonUint32, jsonUint64:
		w.out = strconv.AppendUint(w.out, in.uint(2<<((kind-jsonUint16)/2)), 10)
	case jsonDouble:
		f := math.Float64frombits(in.uint(8))
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return false
		}
		w.out = appendJSONDouble(w.out, f)
	case jsonString:
		w.out = row.AppendJSONString(w.out, row.Borrow(counted(&in)))
	case jsonOpaque:
		code := byte(in.uint(1))
		return w.opaque(code, counted(&in)) && !in.failed
	default:
		return false
	}
	return !in.failed
}

func counted(in *cursor) []byte {
	size, n := binary.Uvarint(in.rest)
	if n <= 0 {
		in.fail()
	}
	in.next(max(n, 0))
	return in.next(int(size))
}

// container writes an object or an array, whose counts and offsets have a width of 2 or 4 bytes.
func (w *jsonWriter) container(object bool, width int, data []byte, depth int) (ok bool) {
	in, brackets := cursor{rest: data}, "[]"
	count, _ := int(in.uint(width)), in.uint(width)
	var names cursor
	if object {
		names.rest, brackets = in.next(count*(width+2)), "{}"
	}
	from := func(offset uint64) []byte { return data[min(offset, uint64(len(data))):] }
	w.out = append(w.out, brackets[0])
	for i := range count {
		if i > 0 {
			w.out = append(w.out, ", "...)
		}
		if object {
			name := cursor{rest: from(names.uint(width))}
			w.out = append(row.AppendJSONString(w.out, row.Borrow(name.next(int(names.uint(2))))), ": "...)
			in.failed = in.failed || name.failed
		}
		kind, item := byte(in.uint(1)), in.next(width)
		if inline := kind >= jsonLiteral && kind <= jsonUint16 || width == 4 && (kind == jsonInt32 || kind == jsonUint32); !inline {
			item = from(littleEndian(item))
		}
		if in.failed || !w.value(kind, item, depth) || len(w.out) > w.limit {
			return false
		}
	}
	w.out = append(w.out, brackets[1])
	return !in.failed
}

// opaque writes a value of one of SQL's types.
func (w *jsonWriter) opaque(code byte, data []byte) (ok bool) {
	packed := int64(littleEndian(data[:min(len(data), 8)]))
	whole, micros := max(packed, -packed)>>24, int(max(packed, -packed)&(1<<24-1))
	switch code {
	case typeDecimal:
		if len(data) < 3 || decimalBytes(int(data[0]), int(data[1])) != len(data)-2 {
			return false
		}
		v, ok := decimalOf(data[2:], int(data[0]), int(data[1]))
		w.out = row.AppendText(w.out, v)
		return ok
	case gomysql.MYSQL_TYPE_DATE, gomysql.MYSQL_TYPE_DATETIME, gomysql.MYSQL_TYPE_TIMESTAMP:
		w.out = row.AppendJSONString(w.out, unpackCivil(whole, micros).text(code != gomysql.MYSQL_TYPE_DATE))
	case gomysql.MYSQL_TYPE_TIME:
		w.out = row.AppendJSONString(w.out, clockText(unpackClock(packed < 0, whole, micros)))
	default:
		const lineBytes = 57
		var lines [][]byte
		for line := range slices.Chunk(data, lineBytes) {
			lines = append(lines, base64.StdEncoding.AppendEncode(nil, line))
		}
		w.out = fmt.Appendf(w.out, `"base64:type%d:%s"`, code, bytes.Join(lines, []byte(`\n`)))
	}
	return true
}

// appendJSONDouble writes the shortest exact digits, in a form that cannot be taken for an integer.
func appendJSONDouble(dst []byte, f float64) []byte {
	const plainDigits = 15
	var buffer [32]byte
	mantissa, power, _ := bytes.Cut(strconv.AppendFloat(buffer[:0], f, 'e', -1, 64), []byte("e"))
	exponent, _ := strconv.Atoi(row.Borrow(power))
	whole := f == math.Trunc(f)
	if exponent < -plainDigits || exponent >= plainDigits && whole {
		return strconv.AppendInt(append(append(dst, mantissa...), 'e'), int64(exponent), 10)
	}
	if dst = strconv.AppendFloat(dst, f, 'f', -1, 64); whole {
		return append(dst, ".0"...)
	}
	return dst
}
