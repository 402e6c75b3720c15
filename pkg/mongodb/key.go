package mongodb

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"braid/pkg/format"
	"braid/pkg/row"
)

// rawKey starts the text of an _id that JSON cannot spell.
const rawKey = "{bson "

// Keys is a way to write _ids of every type as text. An ObjectId is its 24 digits, a
// string is itself, and any other is its JSON. A string that would read as one of those is in quotes.
type Keys struct {
	// StringsFirst leaves a string of digits as it is, and writes a whole number as {"$numberLong":"7"}.
	StringsFirst bool
	// Style, if set, makes the text a document of JSON, {"_id":...}, as MongoDB's connector does.
	Style format.JSONStyle
}

// Append adds an _id's text. Whole numbers of different types are one _id, and have one text.
func (k Keys) Append(dst []byte, id Value) []byte {
	switch n, whole := id.Whole(); {
	case k.Style != "":
		return k.appendKeyDocument(dst, id)
	case id.Type == bson.TypeObjectID:
		return hex.AppendEncode(dst, id.Data)
	case id.Type == bson.TypeString && k.bare(id.Str()) && utf8.ValidString(id.Str()):
		return append(dst, id.Str()...)
	case whole && k.StringsFirst:
		return appendLong(dst, n)
	case whole:
		return strconv.AppendInt(dst, n, 10)
	case id.Type == bson.TypeDouble:
		return append(row.AppendText(append(dst, `{"$numberDouble":"`...), row.NewFloat(row.Float64, id.Float())), `"}`...)
	}
	if out, ok := AppendJSON(dst, id); ok {
		return out
	}
	return append(hex.AppendEncode(append(dst, rawKey...), bsoncore.BuildDocument(nil, AppendID(nil, id))), '}')
}

// bare reports whether text stands for the string that it is.
func (k Keys) bare(text string) bool {
	if text == "" {
		return true
	}
	_, number := wholeNumber(text)
	return text[0] != '{' && text[0] != '"' && text != "true" && text != "false" && text != "null" && !isObjectID(text) && (k.StringsFirst || !number)
}

func isObjectID(text string) bool {
	return len(text) == 2*len(bson.ObjectID{}) && strings.Trim(text, "0123456789abcdef") == ""
}

// wholeNumber reads a long that is spelt as Append spells it.
func wholeNumber(text string) (int64, bool) {
	digits := strings.TrimPrefix(text, "-")
	if digits == "" || digits[0] == '0' && text != "0" || strings.Trim(digits, "0123456789") != "" {
		return 0, false
	}
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil
}

// ParseKey is the inverse of Append. Text that Append never writes is taken as a string.
func (k Keys) ParseKey(text string) Value {
	switch n, number := wholeNumber(text); {
	case k.Style != "":
		return k.parseKeyDocument(text)
	case k.bare(text):
	case number:
		return Long(n)
	case isObjectID(text):
		data, _ := hex.DecodeString(text)
		return Value{bson.TypeObjectID, data}
	default:
		var document bson.Raw
		var err error
		if digits, raw := strings.CutPrefix(text, rawKey); raw {
			document, err = hex.DecodeString(strings.TrimSuffix(digits, "}"))
		} else {
			err = bson.UnmarshalExtJSON([]byte(`{"_id":`+text+`}`), false, &document)
		}
		if id := Document(document).Get("_id"); err == nil && id.Type != 0 {
			return id
		}
	}
	return Value{bson.TypeString, bsoncore.AppendString(nil, text)}
}

// Long returns n as a long.
func Long(n int64) Value {
	return Value{bson.TypeInt64, binary.LittleEndian.AppendUint64(nil, uint64(n))}
}

// AppendID adds an _id as a member of a document.
func AppendID(dst []byte, id Value) []byte {
	return append(bsoncore.AppendHeader(dst, bsoncore.Type(id.Type), "_id"), id.Data...)
}
