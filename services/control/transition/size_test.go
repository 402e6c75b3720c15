package transition

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"braid/pkg/spec"
)

func TestTheRecordOfADeleteGrowsNoFasterThanThePipeline(t *testing.T) {
	size := func(tables int) int {
		r := &Record{}
		r.Pipeline.Sources = []spec.Source{{Name: "db", Kind: spec.Postgres}}
		for i := range tables {
			table := spec.Table{Name: fmt.Sprint("t", i)}
			table.Topic.Name = table.Name
			r.Pipeline.Sources[0].Tables = append(r.Pipeline.Sources[0].Tables, table)
			r.Pipeline.Sinks = append(r.Pipeline.Sinks, spec.Sink{Name: table.Name, Kind: spec.Mongo, From: table.Name})
		}
		r.Delete("p")
		require.Greater(t, len(r.Chores), tables)
		d, err := r.Definition()
		require.NoError(t, err)
		return len(d.File)
	}
	require.Less(t, size(200), 11*size(20))
}
