package sink

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"braid/pkg/problem"
	"braid/pkg/row"
)

const (
	// version is that of the stored Ledger and Checkpoint, and of all that a target keeps beside them.
	version = 1
	// heartbeat is how often an idle replica writes its first checkpoint, which shows that the sink is alive.
	heartbeat = 10 * time.Second
	// staleCheckpoint is how often it writes the others.
	staleCheckpoint = 5 * time.Minute
	// abandonedAfter is how long another pipeline must have been silent before its target can be taken.
	abandonedAfter = 3 * heartbeat
)

// Ledger says who fills a target, and from what.
type Ledger struct {
	Version int `json:"version"`
	// Revision is new each time the ledger is stored, and Round each time the topic is read from its start.
	Revision string `json:"revision"`
	Round    string `json:"round"`
	Owner    Owner  `json:"owner"`
	Basis    Basis  `json:"basis"`
	// Home is the owner's first round in this place. It tells the ledgers on different disks apart.
	Home string `json:"home,omitempty"`
	// Alone says that an appended target was empty when this round began.
	Alone bool `json:"alone,omitempty"`
	// Sweeping says that the target may hold rows from before this round.
	Sweeping bool `json:"sweeping"`
	// Asked says that the user wants those deleted, however many they are.
	Asked bool `json:"asked"`
	// Held is set while the sink waits for the user's word.
	Held *Hold `json:"held,omitempty"`
	// Floors are, for each partition, the offset below which the user has accepted that appended records are lost.
	Floors []int64 `json:"floors,omitempty"`
}

// Marks compares a ledger with the one before it, which may be nil. It reports
// whether this one's round needs a place for its marks, and whether that one's marks are of no more use.
func (l *Ledger) Marks(old *Ledger) (begin, end bool) {
	wasSweeping := old != nil && old.Sweeping
	sameRound := old != nil && old.Round == l.Round
	return l.Sweeping && !sameRound, wasSweeping && (!l.Sweeping || !sameRound)
}

// Owner names a sink among all deployments.
type Owner struct {
	Prefix     string `json:"prefix"`
	Pipeline   string `json:"pipeline"`
	PipelineID string `json:"pipeline_id"`
	Sink       string `json:"sink"`
}

// Basis is all that a round's rows and offsets depend on.
type Basis struct {
	Topic      string `json:"topic"`
	TopicID    string `json:"topic_id"`
	Partitions int    `json:"partitions"`
	// Key lists the key's columns and their types.
	Key                 string `json:"key"`
	TargetID            string `json:"target_id"`
	DropSubMilliseconds bool   `json:"drop_sub_milliseconds"`
	// Columns is the column list of a sink that upserts, if it has one.
	Columns string `json:"columns,omitempty"`
}

// Hold is a sweep that would have deleted too much, or a stream that has lost records.
type Hold struct {
	// Rewound says that an appended topic has become shorter than a checkpoint.
	Rewound  bool  `json:"rewound,omitempty"`
	Expired  int64 `json:"expired,omitempty"`
	Unmarked int64 `json:"unmarked"`
	Total    int64 `json:"total"`
	// Accepted is the pipeline's count at the time.
	Accepted int64 `json:"accepted"`
}

// Checkpoint is how far one partition is stored.
type Checkpoint struct {
	Version   int   `json:"version"`
	Partition int32 `json:"partition"`
	// Epoch rises with each claim.
	Epoch int64 `json:"epoch"`
	// Round is the one that the rest belongs to. In any other, the partition is at its start.
	Round    string `json:"round"`
	TopicID  string `json:"topic_id"`
	TargetID string `json:"target_id"`
	// Offset is that of the next record.
	Offset int64 `json:"offset"`
	// Reach is the end of the last span. Rows may be as new as that, so the next must not stop short of it.
	Reach int64 `json:"reach"`
	// Loaded says that the offset has passed a whole load of the topic.
	Loaded bool `json:"loaded"`
	// Current is the last time at which the partition is known to have had
	// nothing beyond the offset. No delete that is still to come is older.
	Current time.Time `json:"current"`
	Written time.Time `json:"written"`
	// Mended marks the dead letters whose records were appended in the checkpoint's own transaction. It can take 200 KB.
	Mended string `json:"mended"`
	// Form stands for the way in which the records from the offset Since on were appended.
	Form  string `json:"form"`
	Since int64  `json:"since"`
}

// extent is the offset after the last record that the target may hold.
func (c Checkpoint) extent() int64 { return max(c.Offset, c.Reach) }

// State is a target's bookkeeping.
type State struct {
	// Ledger is nil if no sink fills the target.
	Ledger *Ledger
	// Checkpoints are in order of partition.
	Checkpoints []Checkpoint
	// TargetID changes when the target is dropped and made again, and is empty while there is none.
	TargetID string
}

func (s State) newestVersion() (newest int) {
	if s.Ledger != nil {
		newest = s.Ledger.Version
	}
	for _, c := range s.Checkpoints {
		newest = max(newest, c.Version)
	}
	return newest
}

// checkpoint returns a partition's place in the ledger's round.
func (s State) checkpoint(partition int32) (c Checkpoint, found bool) {
	i := slices.IndexFunc(s.Checkpoints, func(c Checkpoint) bool { return c.Partition == partition })
	if i < 0 {
		return c, false
	}
	return s.Ledger.place(s.Checkpoints[i]), true
}

func (l *Ledger) place(c Checkpoint) Checkpoint {
	if c.Round != l.Round {
		c = Checkpoint{
			Version: version, Partition: c.Partition, Epoch: c.Epoch, Round: l.Round,
			TopicID: l.Basis.TopicID, TargetID: l.Basis.TargetID, Mended: c.Mended,
		}
	}
	if int(c.Partition) < len(l.Floors) {
		c.Offset = max(c.Offset, l.Floors[c.Partition])
	}
	return c
}

// all reports whether every partition of the round has a checkpoint that passes the test.
func (s State) all(test func(Checkpoint) bool) bool {
	for partition := range int32(s.Ledger.Basis.Partitions) {
		if c, found := s.checkpoint(partition); !found || !test(c) {
			return false
		}
	}
	return true
}

func (s State) lastWritten() (last time.Time) {
	for _, c := range s.Checkpoints {
		if c.Written.After(last) {
			last = c.Written
		}
	}
	return last
}

func keySignature(key []row.Column) string {
	var columns []string
	for _, c := range key {
		columns = append(columns, fmt.Sprintf("%q %s", c.Name, c.Type))
	}
	return strings.Join(columns, ", ")
}

// change says why rows written on basis b do not stand for next, or nothing
// if they do. asked says that the user made a change that replaces them all.
func (b Basis) change(next Basis, noun string) (why string, asked bool) {
	switch {
	case b.Topic != next.Topic:
		return fmt.Sprintf("the sink now reads %s instead of %s", next.Topic, b.Topic), true
	case b.Key != next.Key:
		return "the key has changed", true
	case b.TopicID != next.TopicID:
		return fmt.Sprintf("topic %s was made again", b.Topic), false
	case b.Partitions != next.Partitions:
		return fmt.Sprintf("topic %s has more partitions", b.Topic), false
	case b.TargetID != next.TargetID:
		return fmt.Sprintf("the %s was dropped or replaced", noun), false
	case b.Columns != next.Columns:
		return "the column list has changed", false
	case b != next:
		return "drop_sub_milliseconds has changed", false
	}
	return "", false
}

func (h *Hold) problem(b *binding) *problem.Error {
	if h.Rewound {
		return problem.New("sink.topic_rewound", "topic %s has lost records that were appended to %s, so the sink cannot tell which of its records are new", b.topic.Name, b).
			WithFix("empty the %s, or keep its rows and have them repeated; `braid resume --accept %s` appends all that the topic holds again", b.driver.Noun, b.owner.Pipeline)
	}
	if h.Expired > 0 {
		return problem.New("sink.stream_expired", "up to %d records of %s expired before they were written to %s", h.Expired, b.topic.Name, b).
			WithFix("raise the topic's retention; `braid resume --accept %s` goes on from the oldest record left", b.owner.Pipeline)
	}
	return problem.New("sink.mass_delete", "%d of the %d %s in %s are not in topic %s, and would be deleted",
		h.Unmarked, h.Total, b.driver.Rows, b, b.topic.Name).
		WithFix("if the source is right, run `braid resume --accept %s`; if not, mend it first", b.owner.Pipeline)
}
