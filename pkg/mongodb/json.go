package mongodb

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/pkg/format"
	"braid/pkg/row"
)

const (
	// maxDepth is the deepest that a server can be set to store.
	maxDepth = 200
	// year10000 is in milliseconds since 1970.
	year10000 = 253_402_300_800_000
)

// AppendJSON adds a value as relaxed Extended JSON. It reports false for
// one that is malformed, or has a name or string that is not UTF-8.
func AppendJSON(dst []byte, v Value) ([]byte, bool) { return AppendStyledJSON(dst, v, "") }

// AppendStyledJSON is AppendJSON in a chosen style.
func AppendStyledJSON(dst []byte, v Value, style format.JSONStyle) ([]byte, bool) {
	out, ok := appendJSON(dst, v, style, 0)
	return out, ok && utf8.Valid(out[len(dst):])
}

func appendJSON(dst []byte, v Value, style format.JSONStyle, depth int) (_ []byte, ok bool) {
	switch v.Type {
	case bson.TypeEmbeddedDocument, bson.TypeArray:
		return appendMembers(dst, v, style, depth+1)
	case bson.TypeCodeWithScope:
		size := sizeOf(bson.TypeString, v.Data[4:])
		if size < 0 || 4+size+5 > len(v.Data) {
			return dst, false
		}
		dst = row.AppendJSONString(append(dst, `{"$code":`...), Value{bson.TypeString, v.Data[4 : 4+size]}.Str())
		dst, ok = appendMembers(append(dst, `,"$scope":`...), Document(v.Data[4+size:]), style, depth+1)
		return append(dst, '}'), ok
	}
	return appendStyled(dst, v, style), true
}

func appendMembers(dst []byte, v Value, style format.JSONStyle, depth int) (_ []byte, ok bool) {
	brackets := "{}"
	if v.Type == bson.TypeArray {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	m := v.Members()
	for first := true; depth <= maxDepth && m.Next(); first = false {
		if !first {
			dst = append(dst, ',')
		}
		if v.Type != bson.TypeArray {
			dst = append(row.AppendJSONString(dst, m.Name), ':')
		}
		if dst, ok = appendJSON(dst, m.Value, style, depth); !ok {
			return dst, false
		}
	}
	return append(dst, brackets[1]), m.Ended()
}

func appendScalar(dst []byte, v Value) []byte {
	switch v.Type {
	case bson.TypeString:
		return row.AppendJSONString(dst, v.Str())
	case bson.TypeInt32, bson.TypeInt64:
		return strconv.AppendInt(dst, v.Int(), 10)
	case bson.TypeDouble:
		return appendDouble(dst, v.Float())
	case bson.TypeBoolean:
		return strconv.AppendBool(dst, v.Data[0] != 0)
	case bson.TypeObjectID:
		return append(hex.AppendEncode(append(dst, `{"$oid":"`...), v.Data), `"}`...)
	case bson.TypeDateTime:
		return appendDate(append(dst, `{"$date":`...), v.Int())
	case bson.TypeDecimal128:
		return append(append(append(dst, `{"$numberDecimal":"`...), v.Decimal().String()...), `"}`...)
	case bson.TypeBinary:
		subtype, data := v.Binary()
		dst = base64.StdEncoding.AppendEncode(append(dst, `{"$binary":{"base64":"`...), data)
		return append(hex.AppendEncode(append(dst, `","subType":"`...), []byte{subtype}), `"}}`...)
	case bson.TypeTimestamp:
		return fmt.Appendf(dst, `{"$timestamp":{"t":%d,"i":%d}}`, uint64(v.Int())>>32, uint32(v.Int()))
	case bson.TypeRegex:
		pattern, flags, _ := strings.Cut(row.Borrow(v.Data[:len(v.Data)-1]), "\x00")
		dst = row.AppendJSONString(append(dst, `{"$regularExpression":{"pattern":`...), pattern)
		return append(row.AppendJSONString(append(dst, `,"options":`...), flags), `}}`...)
	case bson.TypeDBPointer:
		at := len(v.Data) - len(bson.ObjectID{})
		dst = row.AppendJSONString(append(dst, `{"$dbPointer":{"$ref":`...), Value{bson.TypeString, v.Data[:at]}.Str())
		return append(appendScalar(append(dst, `,"$id":`...), Value{bson.TypeObjectID, v.Data[at:]}), `}}`...)
	case bson.TypeJavaScript:
		return append(row.AppendJSONString(append(dst, `{"$code":`...), v.Str()), '}')
	case bson.TypeSymbol:
		return append(row.AppendJSONString(append(dst, `{"$symbol":`...), v.Str()), '}')
	case bson.TypeUndefined:
		return append(dst, `{"$undefined":true}`...)
	case bson.TypeMinKey:
		return append(dst, `{"$minKey":1}`...)
	case bson.TypeMaxKey:
		return append(dst, `{"$maxKey":1}`...)
	}
	return append(dst, "null"...)
}

// appendDouble writes a point or an exponent, which tells a double from an integer.
func appendDouble(dst []byte, f float64) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return append(row.AppendText(append(dst, `{"$numberDouble":"`...), row.NewFloat(row.Float64, f)), `"}`...)
	}
	out := row.AppendText(dst, row.NewFloat(row.Float64, f))
	if !bytes.ContainsAny(out[len(dst):], ".e") {
		out = append(out, ".0"...)
	}
	return out
}

func appendDate(dst []byte, ms int64) []byte {
	if ms < 0 || ms >= year10000 {
		return append(appendLong(dst, ms), '}')
	}
	return append(time.UnixMilli(ms).UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), `"}`...)
}

func appendLong(dst []byte, n int64) []byte {
	return append(strconv.AppendInt(append(dst, `{"$numberLong":"`...), n, 10), `"}`...)
}
