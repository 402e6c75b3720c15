package table

import (
	"testing"

	"github.com/stretchr/testify/require"

	"braid/pkg/row"
)

func TestDecimalsAreWrittenDirectlyOnlyAsTheyWouldBeAnyway(t *testing.T) {
	direct := 0
	for _, precision := range []int{0, 1, 4, 17, 18, 30} {
		c := &Column{Type: row.Type{Kind: row.Decimal, Precision: precision, Scale: min(precision, 2)}}
		for _, unscaled := range []int64{0, 9, 10, -9999, 10_000, 1e17 - 1, 1e17, -1e18 + 1, 1e18} {
			for scale := range 4 {
				if v := row.NewDecimal(unscaled, scale); c.holdsDigits(v) {
					plain, held := c.appendPlain(nil, &c.Type, v)
					require.True(t, held, "%v in %v", v, c.Type)
					require.Equal(t, v.String(), string(plain))
					direct++
				}
			}
		}
	}
	require.Positive(t, direct)
}
