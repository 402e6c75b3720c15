package mssqlsim

import (
	"math/big"
	"slices"

	"github.com/shopspring/decimal"
)

func unary(op string, e expr) expr {
	switch op {
	case "Positive":
		return e
	case "Negative":
		if e.typ.kind == kTinyint {
			e = e.to(sqlType{kind: kSmallint})
		}
		return arithmetic("Subtract", constant(sqlType{}, int64(0)), e)
	}
	panic(unsupported(op))
}

func arithmetic(op string, a, b expr) expr {
	t := commonType(a.typ, b.typ)
	var apply func(x, y any) any
	switch class := t.class(); {
	case class == cInt:
		apply = func(x, y any) any { return integerOp(op, x.(int64), y.(int64), t) }
	case class == cFloat && op != "Modulo":
		apply = func(x, y any) any { return floatOp(op, x.(float64), y.(float64)) }
	case class == cDecimal:
		if t.kind >= kDecimal && a.typ.kind != kNull {
			t = decimalResult(op, a.typ.asDecimal(), b.typ.asDecimal())
		}
		apply = func(x, y any) any { return decimalOp(op, x.(decimal.Decimal), y.(decimal.Decimal), t) }
	case op == "Add" && t.sized():
		if t.kind == kBinary || t.kind == kChar || t.kind == kNChar {
			t.kind++ // the varying kind
		}
		if t.length != maxLength {
			t.length = min(a.typ.length+b.typ.length, 8000/sizedType(t.kind, 1).byteLength())
		}
		apply = concatenate
	default:
		panic(newError(8117, "Operand data type %s is invalid for %s operator.", t.name(), fold(op)))
	}
	return expr{typ: t, eval: func() any {
		x, y := reclass(a.eval(), a.typ, t), reclass(b.eval(), b.typ, t)
		if x == nil || y == nil {
			return nil
		}
		return cast(apply(x, y), t, t)
	}}
}

func concatenate(x, y any) any {
	if s, ok := x.(string); ok {
		return s + y.(string)
	}
	return append([]byte{}, slices.Concat(x.([]byte), y.([]byte))...)
}

func checkDivisor(op string, zero bool) {
	if zero && (op == "Divide" || op == "Modulo") {
		panic(newError(8134, "Divide by zero error encountered."))
	}
}

var integerOps = map[string]func(z, x, y *big.Int) *big.Int{
	"Add": (*big.Int).Add, "Subtract": (*big.Int).Sub, "Multiply": (*big.Int).Mul,
	"Divide": (*big.Int).Quo, "Modulo": (*big.Int).Rem,
	"BitwiseAnd": (*big.Int).And, "BitwiseOr": (*big.Int).Or, "BitwiseXor": (*big.Int).Xor,
}

func integerOp(op string, x, y int64, t sqlType) int64 {
	checkDivisor(op, y == 0)
	f := integerOps[op]
	refuseIf(f == nil, op)
	z := big.NewInt(x)
	if !f(z, z, big.NewInt(y)).IsInt64() {
		panic(overflow(t))
	}
	return z.Int64()
}

func floatOp(op string, x, y float64) float64 {
	checkDivisor(op, y == 0)
	switch op {
	case "Add":
		return x + y
	case "Subtract":
		return x - y
	case "Multiply":
		return x * y
	case "Divide":
		return x / y
	}
	panic(unsupported(op))
}

func decimalOp(op string, x, y decimal.Decimal, t sqlType) decimal.Decimal {
	checkDivisor(op, y.IsZero())
	switch op {
	case "Add":
		return x.Add(y)
	case "Subtract":
		return x.Sub(y)
	case "Multiply":
		return x.Mul(y)
	case "Modulo":
		return x.Mod(y)
	case "Divide":
		quotient, _ := x.QuoRem(y, int32(t.scale))
		return quotient
	}
	panic(unsupported(op))
}

// decimalResult follows SQL Server's rules for precision and scale.
func decimalResult(op string, a, b sqlType) sqlType {
	scale := max(a.scale, b.scale)
	whole := max(a.precision-a.scale, b.precision-b.scale)
	keep := 0 // the scale that survives a result wider than 38 digits
	switch op {
	case "Multiply":
		scale, keep = a.scale+b.scale, 6
		whole = a.precision + b.precision + 1 - scale
	case "Divide":
		scale, keep = max(6, a.scale+b.precision+1), 6
		whole = a.precision - a.scale + b.scale
	default:
		if whole+scale < 38 {
			whole++
		}
	}
	scale = min(scale, max(38-whole, keep))
	return sqlType{kind: kNumeric, precision: min(whole+scale, 38), scale: scale}
}
