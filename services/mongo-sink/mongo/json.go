package mongo

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"braid/pkg/row"
)

// jsonField holds the text of a JSON value that BSON cannot hold exactly.
const jsonField = reserved + "_json"

var (
	errInexact = errors.New("BSON cannot hold this JSON exactly")
	numberType = row.Of(row.Decimal)
)

// jsonWriter turns JSON text into native BSON.
type jsonWriter struct {
	decoder jx.Decoder
	text    []byte
	out     []byte
	// names are those of the objects that are open.
	names [][]byte
	// surrogates says that the text may have an escape that is half of a character.
	surrogates bool
	// extended reads the text as Extended JSON.
	extended bool
}

func appendJSONText(dst []byte, text string) []byte {
	start, dst := bsoncore.ReserveLength(dst)
	return endDocument(bsoncore.AppendStringElement(dst, jsonField, text), start)
}

// append adds a value that is inside depth documents.
func (w *jsonWriter) append(dst []byte, text string, depth int) ([]byte, bsoncore.Type) {
	w.text, w.out, w.names = append(w.text[:0], text...), dst, w.names[:0]
	w.surrogates = strings.Contains(text, `\ud`) || strings.Contains(text, `\uD`)
	w.decoder.ResetBytes(w.text)
	t, err := w.value(depth)
	whole := err == nil && errors.Is(w.decoder.Skip(), io.EOF)
	out := w.out
	if w.out = nil; len(w.text) > 1<<20 {
		*w = jsonWriter{extended: w.extended}
	}
	if !whole {
		return appendJSONText(dst, text), bsoncore.TypeEmbeddedDocument
	}
	return out, t
}

func (w *jsonWriter) value(depth int) (bsoncore.Type, error) {
	d := &w.decoder
	switch next := d.Next(); {
	case next == jx.Null:
		return bsoncore.TypeNull, d.Null()
	case next == jx.Bool:
		b, err := d.Bool()
		w.out = bsoncore.AppendBoolean(w.out, b)
		return bsoncore.TypeBoolean, err
	case next == jx.String:
		s, err := d.StrBytes()
		if w.out = bsoncore.AppendString(w.out, row.Borrow(s)); w.mangled(s) {
			err = errInexact
		}
		return bsoncore.TypeString, err
	case next == jx.Number:
		return w.number()
	case next == jx.Array && depth < maxDepth:
		return bsoncore.TypeArray, w.array(depth + 1)
	case next == jx.Object && w.extended && w.marked():
		return w.typed()
	case next == jx.Object && depth < maxDepth:
		return bsoncore.TypeEmbeddedDocument, w.object(depth + 1)
	}
	return 0, errInexact
}

// mangled reports whether the decoder may have put a stand-in for half a character into s.
func (w *jsonWriter) mangled(s []byte) bool {
	return w.surrogates && bytes.ContainsRune(s, utf8.RuneError)
}

func (w *jsonWriter) number() (t bsoncore.Type, err error) {
	raw, err := w.decoder.Num()
	if err != nil {
		return 0, err
	}
	text := row.Borrow(raw)
	if !strings.ContainsAny(text, ".eE") {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && n >= math.MinInt32 && n <= math.MaxInt32 {
			w.out = bsoncore.AppendInt32(w.out, int32(n))
			return bsoncore.TypeInt32, nil
		} else if err == nil {
			w.out = bsoncore.AppendInt64(w.out, n)
			return bsoncore.TypeInt64, nil
		}
	} else if w.extended {
		if f, is := extendedDouble(text); is {
			w.out = bsoncore.AppendDouble(w.out, f)
			return bsoncore.TypeDouble, nil
		}
	}
	high, low, ok := jsonDecimal(text)
	if !ok {
		return 0, errInexact
	}
	w.out = bsoncore.AppendDecimal128(w.out, high, low)
	return bsoncore.TypeDecimal128, nil
}

// member appends the next value, whose element starts at head.
func (w *jsonWriter) member(head, depth int) error {
	t, err := w.value(depth)
	w.out[head] = byte(t)
	return err
}

func (w *jsonWriter) array(depth int) error {
	var start int32
	start, w.out = bsoncore.ReserveLength(w.out)
	i := 0
	err := w.decoder.Arr(func(*jx.Decoder) error {
		head := len(w.out)
		w.out = appendIndex(append(w.out, 0), i)
		i++
		return w.member(head, depth)
	})
	w.out = endDocument(w.out, start)
	return err
}

func (w *jsonWriter) object(depth int) error {
	var start int32
	start, w.out = bsoncore.ReserveLength(w.out)
	outer := len(w.names)
	err := w.decoder.ObjBytes(func(_ *jx.Decoder, name []byte) error {
		if !plainName(row.Borrow(name)) || w.mangled(name) {
			return errInexact
		}
		head := len(w.out)
		w.out, w.names = append(append(append(w.out, 0), name...), 0), append(w.names, name)
		return w.member(head, depth)
	})
	names := w.names[outer:]
	slices.SortFunc(names, bytes.Compare)
	if w.out, w.names = endDocument(w.out, start), w.names[:outer]; len(slices.CompactFunc(names, bytes.Equal)) < len(names) {
		return errInexact
	}
	return err
}

// jsonDecimal converts a number. One such as 1e300, or the same with all its zeros written, keeps an exponent.
func jsonDecimal(text string) (high, low uint64, ok bool) {
	v, err := row.Parse(&numberType, text)
	if err != nil {
		return 0, 0, false
	}
	if high, low, ok = decimal128(v); ok {
		return high, low, true
	}
	d, err := bson.ParseDecimal128(v.String())
	high, low = d.GetBytes()
	return high, low, err == nil
}
