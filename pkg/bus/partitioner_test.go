package bus

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The hashes are those that Kafka's Java client gives.
func TestPartitionOfMatchesJava(t *testing.T) {
	for key, hash := range map[string]int32{"21": -973932308, "foobar": -790332482, "abc": 479470107, "a-little-bit-long-string": -985981536} {
		assert.Equal(t, hash&math.MaxInt32, PartitionOf([]byte(key), math.MaxInt32), key)
	}
}
