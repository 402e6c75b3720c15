package mssqlsim

import (
	"strconv"
	"strings"

	"github.com/sqlc-dev/teesql/ast"
)

// kind is a system type. The order is SQL Server's type precedence, lowest first.
type kind uint8

const (
	kNull kind = iota
	kBinary
	kVarbinary
	kChar
	kVarchar
	kNChar
	kNVarchar
	kGUID
	kRowversion
	kImage
	kText
	kNText
	kBit
	kTinyint
	kSmallint
	kInt
	kBigint
	kSmallmoney
	kMoney
	kDecimal
	kNumeric
	kReal
	kFloat
	kTime
	kDate
	kSmalldatetime
	kDatetime
	kDatetime2
	kDatetimeoffset
	kXML
	kVariant
	kHierarchyid
	kGeometry
	kGeography
)

// class is how values of a kind are held. NULL is nil in every class.
type class uint8

const (
	cInt     class = iota // int64
	cDecimal              // decimal.Decimal
	cFloat                // float64
	cText                 // string
	cBytes                // []byte
	cGUID                 // []byte, in wire order
	cTime                 // time.Time
)

var kinds = [...]struct {
	name  string
	class class
	id    int // sys.types.user_type_id
	size  int // bytes, where fixed
}{
	kNull: {"NULL", cInt, 56, 4}, kBinary: {"binary", cBytes, 173, 0}, kVarbinary: {"varbinary", cBytes, 165, 0},
	kChar: {"char", cText, 175, 0}, kVarchar: {"varchar", cText, 167, 0},
	kNChar: {"nchar", cText, 239, 0}, kNVarchar: {"nvarchar", cText, 231, 0},
	kGUID: {"uniqueidentifier", cGUID, 36, 16}, kRowversion: {"timestamp", cBytes, 189, 8},
	kImage: {"image", cBytes, 34, 16}, kText: {"text", cText, 35, 16}, kNText: {"ntext", cText, 99, 16},
	kBit: {"bit", cInt, 104, 1}, kTinyint: {"tinyint", cInt, 48, 1}, kSmallint: {"smallint", cInt, 52, 2},
	kInt: {"int", cInt, 56, 4}, kBigint: {"bigint", cInt, 127, 8},
	kSmallmoney: {"smallmoney", cDecimal, 122, 4}, kMoney: {"money", cDecimal, 60, 8},
	kDecimal: {"decimal", cDecimal, 106, 17}, kNumeric: {"numeric", cDecimal, 108, 17},
	kReal: {"real", cFloat, 59, 4}, kFloat: {"float", cFloat, 62, 8},
	kTime: {"time", cTime, 41, 5}, kDate: {"date", cTime, 40, 3},
	kSmalldatetime: {"smalldatetime", cTime, 58, 4}, kDatetime: {"datetime", cTime, 61, 8},
	kDatetime2: {"datetime2", cTime, 42, 8}, kDatetimeoffset: {"datetimeoffset", cTime, 43, 10},
	kXML: {"xml", cText, 241, -1}, kVariant: {"sql_variant", cText, 98, 8016},
	kHierarchyid: {"hierarchyid", cText, 128, 892},
	kGeometry:    {"geometry", cBytes, 129, -1}, kGeography: {"geography", cBytes, 130, -1},
}

// maxLength is the length of a (max) type.
const maxLength = -1

// sqlType is a kind with its parameters.
type sqlType struct {
	kind      kind
	length    int // characters or bytes
	precision int
	scale     int
	collation string // empty: the default
}

var (
	tBit      = sqlType{kind: kBit}
	tInt      = sqlType{kind: kInt}
	tBigint   = sqlType{kind: kBigint}
	tFloat    = sqlType{kind: kFloat}
	tGUID     = sqlType{kind: kGUID}
	tMoney    = sqlType{kind: kMoney, precision: 19, scale: 4}
	tDatetime = sqlType{kind: kDatetime, scale: 3}
	tSysname  = sqlType{kind: kNVarchar, length: 128}
	tString   = sqlType{kind: kNVarchar, length: 4000}
	tMaxText  = sqlType{kind: kNVarchar, length: maxLength}
	tLSN      = sqlType{kind: kBinary, length: 10}
)

func (t sqlType) class() class    { return kinds[t.kind].class }
func (t sqlType) name() string    { return kinds[t.kind].name }
func (t sqlType) sized() bool     { return t.kind >= kBinary && t.kind <= kNVarchar }
func (t sqlType) legacyLOB() bool { return t.kind >= kImage && t.kind <= kNText }
func (t sqlType) unicode() bool {
	return t.class() == cText && t.kind != kChar && t.kind != kVarchar && t.kind != kText
}

// byteLength is sys.columns.max_length.
func (t sqlType) byteLength() int {
	switch {
	case !t.sized():
		return kinds[t.kind].size
	case t.unicode() && t.length != maxLength:
		return 2 * t.length
	}
	return t.length
}

// sizedType is the type of a literal or result of n characters or bytes.
func sizedType(k kind, n int) sqlType {
	t := sqlType{kind: k, length: max(n, 1)}
	if t.byteLength() > 8000 {
		t.length = maxLength
	}
	return t
}

// asDecimal gives an exact numeric type its precision and scale.
func (t sqlType) asDecimal() sqlType {
	if t.class() == cDecimal {
		return t
	}
	digits := map[kind]int{kBit: 1, kTinyint: 3, kSmallint: 5, kBigint: 19}[t.kind]
	if digits == 0 {
		digits = 10
	}
	return sqlType{kind: kNumeric, precision: digits}
}

// commonType is the type to which two operands are converted.
func commonType(a, b sqlType) sqlType {
	if a.kind < b.kind {
		a, b = b, a
	}
	switch {
	case b.kind == kNull:
	case a.sized():
		if a.collation == "" {
			a.collation = b.collation
		}
		if a.length == maxLength || b.length == maxLength {
			a.length = maxLength
		} else {
			a.length = sizedType(a.kind, max(a.length, b.length)).length
		}
	case a.kind == kDecimal || a.kind == kNumeric:
		b = b.asDecimal()
		whole := max(a.precision-a.scale, b.precision-b.scale)
		a.scale = min(max(a.scale, b.scale), 38-whole)
		a.precision = whole + a.scale
	case a.kind >= kDatetime2 && b.class() == cTime:
		a.scale = max(a.scale, b.scale)
	}
	return a
}

// resolveType reads a type as written. Lengths default to 1 in declarations and 30 in casts.
func resolveType(ref ast.DataTypeReference, defaultLength int) sqlType {
	var name string
	var params []ast.ScalarExpression
	switch r := ref.(type) {
	case *ast.SqlDataTypeReference:
		name, params = r.SqlDataTypeOption, r.Parameters
	case *ast.UserDataTypeReference:
		name, params = r.Name.BaseIdentifier.Value, r.Parameters
	case *ast.XmlDataTypeReference:
		name = "xml"
	default:
		panic(unsupported(ref))
	}
	param := func(i, fallback, low, high int) int {
		if i >= len(params) {
			return fallback
		}
		n, _ := strconv.Atoi(as[*ast.IntegerLiteral](params[i]).Value)
		if n < low || n > high {
			panic(newError(131, "The size (%d) given to the type '%s' is outside the range allowed (%d to %d).", n, name, low, high))
		}
		return n
	}
	t := sqlType{kind: kindNamed(name)}
	switch t.kind {
	case kNull:
		return tSysname
	case kBinary, kVarbinary, kChar, kVarchar, kNChar, kNVarchar:
		if len(params) > 0 {
			if _, ok := params[0].(*ast.MaxLiteral); ok {
				t.length = maxLength
				break
			}
		}
		t.length = 1
		t.length = param(0, defaultLength, 1, 8000/t.byteLength())
	case kDecimal, kNumeric:
		t.precision = param(0, 18, 1, 38)
		t.scale = param(1, 0, 0, t.precision)
	case kMoney:
		t = tMoney
	case kSmallmoney:
		t.precision, t.scale = 10, 4
	case kFloat:
		if param(0, 53, 1, 53) <= 24 {
			t.kind = kReal
		}
	case kDatetime:
		t = tDatetime
	case kTime, kDatetime2, kDatetimeoffset:
		t.scale = param(0, 7, 0, 7)
	}
	return t
}

// kindNamed finds a type by name. It returns kNull for the alias sysname.
func kindNamed(name string) kind {
	switch name = fold(name); name {
	case "sysname":
		return kNull
	case "rowversion":
		return kRowversion
	}
	for k := range kinds {
		if kinds[k].name == name {
			return kind(k)
		}
	}
	panic(newError(2715, "Cannot find data type %s.", name))
}

// fold gives the form in which names are compared.
func fold(name string) string { return strings.ToLower(name) }
