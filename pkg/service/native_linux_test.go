package service

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReleasedPagesAreDroppedAndTheirNeighboursKept(t *testing.T) {
	all := bytes.Repeat([]byte{1}, 1<<20)
	inner := all[1 : len(all)-1]
	releasePages(inner)
	// Linux gives zeros for a page that it has dropped.
	require.GreaterOrEqual(t, bytes.Count(inner, []byte{0}), len(inner)-2*os.Getpagesize())
	require.Equal(t, []byte{1, 1}, []byte{all[0], all[len(all)-1]})
}
