package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"braid/test/bench"
)

func TestPageComparesMediansWithTheBetterPeer(t *testing.T) {
	dir := t.TempDir()
	file, page := filepath.Join(dir, "results"), filepath.Join(dir, "page.md")
	add := func(row, contender string, seconds ...float64) {
		for i, s := range seconds {
			require.NoError(t, bench.Result{Suite: "Table", Row: row, Contender: contender, Round: i + 1, Size: 1000, Seconds: s}.Append(file))
		}
	}
	add("first-load", bench.Braid, 50) // run again below
	add("first-load", bench.Braid, 9, 1, 2)
	add("first-load", bench.Streams, 30, 20, 10)
	add("first-load", bench.Flink, 40)
	add("backlog", bench.Braid, 2)
	add("backlog", bench.Flink, 6)
	add("parents", bench.Braid, 1)
	require.NoError(t, bench.Result{Suite: "Table", Row: "pipeline", Contender: bench.Flink, Round: 2, Error: "too slow"}.Append(file))
	require.NoError(t, os.WriteFile(page, []byte("above\n"+opening+"outdated\n"+closing+"below\n"), 0o644))

	require.NoError(t, run(page, []string{file}))
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	for _, line := range []string{
		"above\n" + opening, closing + "below\n",
		"| First load of 1,000 joined documents | 2.00 s | 20.0 s | 40.0 s (1) |  | **10.0x** | 6x | yes |",
		"| Backlog of 1,000 scattered changes | 2.00 s (1) |  | 6.00 s (1) |  | **3.00x** | 4x | **no** |",
		"| Parent changes that rewrite 1,000 documents | 1.00 s (1) |  |  |  |  | 3x | not known |",
		"| pipeline | flink | 2 | too slow |",
	} {
		assert.Contains(t, string(text), line)
	}
	assert.NotContains(t, string(text), "outdated")
	svg, err := os.ReadFile(filepath.Join(dir, chartFile))
	require.NoError(t, err)
	assert.NoError(t, xml.Unmarshal(svg, new(struct{})))
	assert.Contains(t, string(svg), "Kafka Streams 20.0 s")
}
