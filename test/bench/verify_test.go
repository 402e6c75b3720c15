package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"braid/test/shop"
)

// BenchmarkVerify times `braid verify` of a right copy beside the first load that made it, at two sizes ten times apart.
func BenchmarkVerify(b *testing.B) {
	for _, orders := range []int{million, million / 10} {
		b.Run(fmt.Sprint(orders), func(b *testing.B) {
			s := newShop(b, orders)
			load := timed(s, func() { s.ApplyViews(map[string]string{"v": shop.Orders}) })
			began := time.Now()
			require.Contains(b, s.MustBraid("verify", s.Name), fmt.Sprintf("%d rows, all equal", orders))
			report(b, s, time.Since(began))
			b.ReportMetric(load.Seconds(), "first-load-s")
		})
	}
}
