package formats

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"braid/pkg/bus"
	"braid/test/harness"
)

// A reader changes its client after eight idle seconds, and again at its next full batch.
func TestReaderGivesEachRecordOnceAcrossARest(t *testing.T) {
	t.Parallel()
	servers := harness.Shared(t)
	topic := servers.TopicPrefix()
	cluster := must(bus.Connect(bus.Config{Brokers: servers.KafkaBrokers, Prefix: topic}))(t)
	defer cluster.Close()
	must(cluster.Ensure(t.Context(), bus.Topic{Name: topic, Partitions: 3, Expires: true}))(t)
	reader := must(cluster.NewReader(bus.Start(topic, 0, 1, 2)))(t)
	defer reader.Close()
	poll := func() []bus.Record {
		return must(reader.Poll(t.Context(), bus.IdleWait, bus.Limit{Records: 7, Bytes: 1 << 20}))(t)
	}

	var written, read [3][]string
	carry := func(count, partitions int) {
		var records []bus.Record
		for i := range count {
			id := i % partitions
			value := strconv.Itoa(len(written[id]))
			written[id] = append(written[id], value)
			records = append(records, bus.Record{Partition: bus.Partition{Topic: topic, ID: int32(id)}, Value: []byte(value)})
		}
		require.NoError(t, cluster.Send(t.Context(), records...))
		for began := time.Now(); count > 0 && time.Since(began) < harness.Patience; {
			for _, r := range poll() {
				read[r.ID], count = append(read[r.ID], string(r.Value)), count-1
			}
		}
		require.Equal(t, written, read)
	}
	carry(20, 2)
	for began := time.Now(); time.Since(began) < 10*time.Second; {
		require.Empty(t, poll())
	}
	carry(1, 1)
	carry(3000, 3)
	require.Empty(t, poll())
}
