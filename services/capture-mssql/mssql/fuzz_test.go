package mssql

import (
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"braid/pkg/capture"
	"braid/pkg/row"
)

// FuzzValue gives a column of each type whatever the driver can return, as after a change of type.
func FuzzValue(f *testing.F) {
	names := slices.Sorted(maps.Keys(plainTypes))
	for i := range names {
		f.Add(uint8(i), uint8(i+1), "-12.3400", int64(1<<31))
		f.Add(uint8(i), uint8(i), "sixteen bytes...", int64(-1))
	}
	f.Fuzz(func(t *testing.T, was, is uint8, text string, n int64) {
		from, to := plainTypes[names[int(was)%len(names)]], plainTypes[names[int(is)%len(names)]]
		for _, given := range []any{nil, text, []byte(text), n, n > 0, math.Float64frombits(uint64(n)), time.UnixMicro(n).UTC()} {
			v, _ := decodeValue(&from, given)
			retyped, _ := capture.Retype(v, &to)
			for _, v := range []row.Value{v, retyped} {
				if back := row.Decode(nil, row.Append(nil, v)); len(back) != 1 || row.Compare(back[0], v) != 0 {
					t.Fatalf("%#v as %s and then %s does not read back", given, from, to)
				}
			}
		}
	})
}
