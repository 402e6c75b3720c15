package capture

import (
	"context"
	"encoding/json"
	"time"

	"braid/pkg/bus"
	"braid/pkg/problem"
	"braid/pkg/release"
)

const (
	stateVersion = 1
	// The position topic has two keys. Most commits change only the position, so write only that.
	stateKey    = "state"
	positionKey = "position"
	// stateEvery bounds the positions between two states, and so what a worker reads when it starts.
	stateEvery  = 1000
	keptNotices = 10
)

// state is all that a source keeps between workers.
type state struct {
	Version  int      `json:"version"`
	Position Position `json:"position,omitempty"`
	Identity string   `json:"identity,omitempty"`
	// Tables are by topic.
	Tables  map[string]*tableState `json:"tables,omitempty"`
	Halt    *halt                  `json:"halt,omitempty"`
	Notices []notice               `json:"notices,omitempty"`
}

// tableState says what a table's topic holds, or will once Snapshot is done.
type tableState struct {
	TopicID    string            `json:"topic_id"`
	Generation string            `json:"generation"`
	Parts      []string          `json:"parts,omitempty"`
	Origins    map[string]string `json:"origins,omitempty"`
	Stamp      Stamp             `json:"stamp,omitzero"`
	// Copied counts the rows of the latest snapshot.
	Copied   int64     `json:"copied"`
	Snapshot *snapshot `json:"snapshot,omitempty"`
}

// snapshot is a copy that is not finished.
type snapshot struct {
	// Trailing says that the log may still give changes from before what made the
	// copy necessary, with nothing after them to put them right. The copy waits for those.
	Trailing bool `json:"trailing,omitempty"`
	// Unsplit lists the parts that have no ranges yet. "" is the whole table.
	Unsplit []string `json:"unsplit,omitempty"`
	Spans   []*span  `json:"ranges,omitempty"`
	// SweepBelow has each partition's end offset from before the snapshot. It is empty if there is nothing to sweep.
	SweepBelow []int64 `json:"sweep_below,omitempty"`
	// Accepted allows the sweep to delete most of the table.
	Accepted bool  `json:"accepted,omitempty"`
	Halt     *halt `json:"halt,omitempty"`
	// Cut is the Mark of a keyless table's copy.
	Cut []byte `json:"cut,omitempty"`
}

// halt is a stop that protects data. It lasts until the pipeline's count of acceptances is above this one.
type halt struct {
	Accepted int64          `json:"accepted"`
	Problem  *problem.Error `json:"problem"`
}

type notice struct {
	Time time.Time `json:"time"`
	What string    `json:"what"`
}

// loadState reads the position topic back from its end, which may be far from its start until Kafka compacts it.
func loadState(ctx context.Context, cluster *bus.Cluster, topic string) (*state, error) {
	partition := bus.Partition{Topic: topic}
	ends, err := cluster.Ends(ctx, partition)
	if err != nil {
		return nil, err
	}
	for back := int64(4 * stateEvery); ; back *= 16 {
		from := max(0, ends[partition]-back)
		var whole, position []byte
		_, err := cluster.ReadToEnd(ctx, bus.Offsets{partition: from}, func(records []bus.Record) error {
			for _, r := range records {
				if position = r.Value; string(r.Key) == stateKey {
					whole = r.Value
				}
			}
			return nil
		})
		switch {
		case err != nil:
			return nil, err
		case whole != nil:
			return decodeState(topic, whole, position)
		case from == 0:
			// A newer release may keep its state under other keys, and starting afresh would replace it.
			if position != nil {
				if _, err := decodeState(topic, position); err != nil {
					return nil, err
				}
			}
			return &state{Version: stateVersion}, nil
		}
	}
}

// decodeState lays each record over those before it.
func decodeState(topic string, records ...[]byte) (*state, error) {
	s := &state{}
	for _, record := range records {
		if err := release.Decode("the position in topic "+topic, record, stateVersion, s); err != nil {
			return nil, err
		}
	}
	s.Version = stateVersion
	return s, nil
}

// record returns the whole state, or only its position, as a record of the position topic.
func (s *state) record(topic string, whole bool) (bus.Record, error) {
	key := stateKey
	if !whole {
		key, s = positionKey, &state{Version: s.Version, Position: s.Position}
	}
	value, err := json.Marshal(s)
	return bus.Record{Partition: bus.Partition{Topic: topic}, Key: []byte(key), Value: value}, err
}
