package verify

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/deadletter"
	"braid/pkg/problem"
	"braid/pkg/sink"
	"braid/pkg/spec"
)

// audit is the comparison of a sink that appends with its topic. Its rows have
// no key, so those with the same hash are counted on both sides.
type audit struct {
	sink spec.Sink
	// ends are the topic's before a flush, and parked has the records that had letters before or after that.
	ends   bus.Offsets
	parked map[recordPlace]bool

	// comparison is nil if nothing could be compared.
	comparison *api.Comparison
	unverified []string
}

type recordPlace struct {
	partition int32
	offset    int64
}

func (p recordPlace) String() string {
	return fmt.Sprintf("partition %d, offset %d", p.partition, p.offset)
}

func (a *audit) name() string { return "sink " + a.sink.Name }

func (a *audit) differs() bool {
	return a.comparison.GetMissing()+a.comparison.GetExtra()+a.comparison.GetDiffering() > 0
}

// mayLack reports whether the target may rightly be without a record.
func (a *audit) mayLack(at recordPlace) bool {
	return a.parked[at] || at.offset >= a.ends[bus.Partition{Topic: a.sink.From, ID: at.partition}]
}

// note says of n rows or records, if there are any, why they are not verified.
func (a *audit) note(n int64, format string, args ...any) {
	if n > 0 {
		a.unverified = append(a.unverified, fmt.Sprintf(format, append([]any{n}, args...)...))
	}
}

// auditAll compares the sinks that append. What differs is compared again, as a
// letter may have been retried or a file moved while it was read.
func (v *run) auditAll(ctx context.Context) error {
	if err := v.audit(ctx, v.audits); err != nil {
		return err
	}
	if err := v.audit(ctx, slices.DeleteFunc(slices.Clone(v.audits), func(a *audit) bool { return !a.differs() })); err != nil {
		return err
	}
	for _, a := range v.audits {
		for _, why := range a.unverified {
			v.report.Unverified = append(v.report.Unverified, &api.Unverified{Copy: a.name(), Why: why})
		}
	}
	return nil
}

func (v *run) audit(ctx context.Context, audits []*audit) error {
	if len(audits) == 0 {
		return nil
	}
	for _, a := range audits {
		topics, err := v.Cluster.Describe(ctx, a.sink.From)
		if err == nil {
			a.ends, err = v.Cluster.Ends(ctx, topics[a.sink.From].Whole()...)
		}
		if err != nil {
			return err
		}
	}
	v.begin("waiting for the pipeline to catch up")
	before, err := v.Letters(ctx)
	if err == nil {
		err = v.Flush(ctx)
	}
	var after []*deadletter.Letter
	if err == nil {
		after, err = v.Letters(ctx)
	}
	for i := 0; i < len(audits) && err == nil; i++ {
		a := audits[i]
		a.parked, a.comparison, a.unverified = map[recordPlace]bool{}, nil, nil
		for _, l := range slices.Concat(before, after) {
			if l.Unit == a.sink.Unit().Name {
				a.parked[recordPlace{l.Partition, l.Offset}] = true
			}
		}
		err = v.compareAppended(ctx, a)
	}
	return err
}

// An entry of an audit's shelf is a hash, one of these, and a record's place or a row's number.
const (
	storedRow byte = iota
	givenRow
)

func (v *run) compareAppended(ctx context.Context, a *audit) error {
	v.begin("comparing %s with its topic", a.name())
	conn, err := v.replica(ctx, a.sink.Unit())
	if err != nil {
		return err
	}
	entries := v.disk.newShelf()
	defer entries.drop()
	var terms *api.AppendedTerms
	var response *api.ReadAppendedResponse
	var key, value []byte
	add := func(i int, hash uint64, side byte, partition int32, n int64) {
		key = append(binary.BigEndian.AppendUint64(key[:0], hash), side)
		key = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(key, uint32(partition)), uint64(n))
		if value = append(value[:0], side); len(response.Sums) > 0 {
			value = appendMerged(value[:0], response.Sums[i], response.Rests[i])
		}
		entries.set(key, value)
	}
	stream, err := api.NewTargetRowsServiceClient(conn).ReadAppended(ctx, &api.ReadAppendedRequest{Sink: v.sinkName(a.sink)})
	for stored := int64(0); err == nil; {
		response, err = stream.Recv()
		for i, hash := range response.GetStored() {
			stored++
			add(i, hash, storedRow, 0, stored)
		}
		for i, hash := range response.GetHashes() {
			add(i, hash, givenRow, response.Partitions[i], response.Offsets[i])
		}
		v.count(len(response.GetStored()) + len(response.GetHashes()))
		terms = cmp.Or(response.GetTerms(), terms)
	}
	if p := problem.As(api.FromStatus(err)); p != nil && p.Code == sink.CodeUnreadable {
		a.unverified = []string{p.What}
		return nil
	} else if !errors.Is(err, io.EOF) {
		return about(a.sink.Unit(), err)
	}
	return a.settle(ctx, entries, terms, v.limit)
}
