package mongo

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// marked reports whether the next value is an object that starts as Extended JSON's marks of a type do.
func (w *jsonWriter) marked() (is bool) {
	_ = w.decoder.Capture(func(d *jx.Decoder) error { // reading the value meets any error again
		members, err := d.ObjIter()
		is = err == nil && members.Next() && bytes.HasPrefix(members.Key(), []byte("$"))
		return err
	})
	return is
}

// typed adds such a value.
func (w *jsonWriter) typed() (bsoncore.Type, error) {
	text, err := w.decoder.Raw()
	if err != nil {
		return 0, err
	}
	var document bson.Raw
	if err := bson.UnmarshalExtJSON(slices.Concat([]byte(`{"v":`), text, []byte("}")), false, &document); err != nil {
		return 0, err
	}
	v := bsoncore.Document(document).Lookup("v")
	w.out = append(w.out, v.Data...)
	return v.Type, nil
}

// extendedDouble reads a number that Extended JSON takes for a double, unless it has more digits than any double is written with.
func extendedDouble(text string) (float64, bool) {
	const mostDigits = 17
	digits, exponent := text, strings.IndexAny(text, "eE")
	if exponent >= 0 {
		digits = text[:exponent]
	}
	digits = strings.Trim(digits, "-0.")
	f, err := strconv.ParseFloat(text, 64)
	return f, err == nil && (f != 0 || digits == "") && len(digits)-strings.Count(digits, ".") <= mostDigits
}
