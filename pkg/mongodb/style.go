package mongodb

import (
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

// appendStyled is appendScalar in a style.
func appendStyled(dst []byte, v Value, style format.JSONStyle) []byte {
	switch style {
	case format.LegacyJSON:
		return appendLegacy(dst, v)
	case format.CanonicalJSON:
		return appendCanonical(dst, v)
	case format.SimpleJSON:
		return appendSimple(dst, v)
	}
	return appendScalar(dst, v)
}

func appendLegacy(dst []byte, v Value) []byte {
	switch v.Type {
	case bson.TypeInt64:
		return appendLong(dst, v.Int())
	case bson.TypeDateTime:
		return append(strconv.AppendInt(append(dst, `{"$date":`...), v.Int(), 10), '}')
	case bson.TypeBinary:
		subtype, data := v.Binary()
		return fmt.Appendf(base64.StdEncoding.AppendEncode(append(dst, `{"$binary":"`...), data), `","$type":"%02X"}`, subtype)
	}
	return appendScalar(dst, v)
}

func appendCanonical(dst []byte, v Value) []byte {
	switch v.Type {
	case bson.TypeInt32:
		return append(strconv.AppendInt(append(dst, `{"$numberInt":"`...), v.Int(), 10), `"}`...)
	case bson.TypeInt64:
		return appendLong(dst, v.Int())
	case bson.TypeDateTime:
		return append(appendLong(append(dst, `{"$date":`...), v.Int()), '}')
	case bson.TypeDouble:
		if f := v.Float(); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return append(appendDouble(append(dst, `{"$numberDouble":"`...), f), `"}`...)
		}
	}
	return appendScalar(dst, v)
}

func appendSimple(dst []byte, v Value) []byte {
	switch v.Type {
	case bson.TypeObjectID:
		return append(hex.AppendEncode(append(dst, '"'), v.Data), '"')
	case bson.TypeDateTime:
		return append(time.UnixMilli(v.Int()).UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
	case bson.TypeDecimal128:
		return row.AppendJSONString(dst, v.Decimal().String())
	case bson.TypeSymbol:
		return row.AppendJSONString(dst, v.Str())
	case bson.TypeBinary:
		_, data := v.Binary()
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
	}
	return appendScalar(dst, v)
}

const keyDocument = `{"_id":`

// appendKeyDocument is Keys.Append for a Style, which only an ObjectId follows.
func (k Keys) appendKeyDocument(dst []byte, id Value) []byte {
	switch dst = append(dst, keyDocument...); {
	case id.Type == bson.TypeObjectID:
		dst = appendStyled(dst, id, k.Style)
	case id.Type != bson.TypeString || !utf8.ValidString(id.Str()):
		dst = Keys{}.Append(dst, id)
	case k.Style == format.SimpleJSON && isObjectID(id.Str()):
		// The escape gives the string other bytes than the ObjectId of the same digits.
		dst = fmt.Appendf(dst, `"\u%04x%s"`, id.Str()[0], id.Str()[1:])
	default:
		dst = row.AppendJSONString(dst, id.Str())
	}
	return append(dst, '}')
}

func (k Keys) parseKeyDocument(text string) Value {
	text = strings.TrimSuffix(strings.TrimPrefix(text, keyDocument), "}")
	if digits := strings.Trim(text, `"`); k.Style == format.SimpleJSON && len(digits) == len(text)-2 && isObjectID(digits) {
		text = digits
	}
	return Keys{}.ParseKey(text)
}
