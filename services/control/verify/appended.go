package verify

import (
	"bytes"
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
			a.ends, err = v.Cluster.Ends(ctx, bus.Start(a.sink.From, topics[a.sink.From].All()...).Partitions()...)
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

const strayRow = "a row that no record gives"

// judge goes through an audit's entries, a hash at a time: first its rows, then its records.
type judge interface {
	addRow(value []byte)
	addRecord(at recordPlace, value []byte)
	endHash()
	// finish notes what could not be verified.
	finish()
}

// tally is the judge of a target that has a row for each record.
type tally struct {
	*audit
	terms *api.AppendedTerms
	limit int
	// whyMore says why a row may have no record.
	whyMore string
	found   *api.Comparison
	// gone counts the records whose rows may have been taken away, older those of an earlier form, and strays the rows that are excused.
	gone, older, strays int64

	// The rest is of the hash in hand: its rows, the records that must have one, those that may, and the last of all these.
	rows, owed, optional int64
	last                 recordPlace
}

// settle sets the audit's outcome.
func (a *audit) settle(ctx context.Context, entries *shelf, terms *api.AppendedTerms, limit int) error {
	t := &tally{audit: a, terms: terms, limit: limit, whyMore: terms.WhyMore, found: &api.Comparison{Copy: a.name(), Appended: true}}
	for _, since := range terms.Since {
		if since > 0 {
			t.whyMore = cmp.Or(t.whyMore, "its columns or format have changed")
		}
	}
	var j judge = t
	if terms.Merged {
		j = &merger{tally: t}
	}
	var hash []byte
	if err := entries.each(ctx, func(key, value []byte) error {
		if !bytes.Equal(hash, key[:hashBytes]) {
			j.endHash()
			hash = append(hash[:0], key[:hashBytes]...)
		}
		if place := key[hashBytes+1:]; key[hashBytes] == storedRow {
			j.addRow(value)
		} else {
			j.addRecord(recordPlace{int32(binary.BigEndian.Uint32(place)), int64(binary.BigEndian.Uint64(place[4:]))}, value)
		}
		return nil
	}); err != nil {
		return err
	}
	j.endHash()
	j.finish()
	if t.found.Rows+t.found.Extra > 0 || len(a.unverified) == 0 {
		slices.SortFunc(t.found.Differences, func(a, b *api.Difference) int { return byKey(a.Key, b.Key) })
		a.comparison = t.found
	}
	return nil
}

func (t *tally) finish() {
	t.note(t.gone, "%d records have no row, and %s", t.terms.WhyFewer)
	t.note(t.older, "%d records are from before its columns or format changed, and match no row")
	t.note(t.strays, "%d rows match no record, and %s", t.whyMore)
}

func (t *tally) addRow([]byte) { t.rows++ }

func (t *tally) addRecord(at recordPlace, _ []byte) {
	switch t.last = at; {
	case t.mayLack(at):
		t.optional++
	case at.offset < t.terms.Since[at.partition]:
		if t.optional++; t.owed+t.optional > t.rows {
			t.older++
		} else {
			t.found.Rows++
		}
	case t.owed < t.rows:
		t.owed++
		t.found.Rows++
	case t.terms.WhyFewer != "":
		t.gone++
	default:
		t.found.Rows++
		t.found.Missing++
		t.list(api.DifferenceKind_DIFFERENCE_KIND_MISSING, at.String)
	}
}

// endHash judges the rows that the hash's records leave over.
func (t *tally) endHash() {
	records := t.owed + t.optional
	surplus := max(0, t.rows-records)
	extra := surplus
	if t.whyMore != "" && t.terms.Distinct {
		extra = max(0, t.rows-max(records, 1))
	} else if t.whyMore != "" {
		extra = 0
	}
	t.found.Extra, t.strays = t.found.Extra+extra, t.strays+surplus-extra
	for range min(extra, int64(t.limit)) {
		t.list(api.DifferenceKind_DIFFERENCE_KIND_EXTRA, func() string {
			if records == 0 {
				return strayRow
			}
			return "a copy of " + t.last.String()
		})
	}
	t.rows, t.owed, t.optional = 0, 0, 0
}

func (t *tally) list(kind api.DifferenceKind, key func() string) {
	if len(t.found.Differences) < t.limit {
		t.found.Differences = append(t.found.Differences, &api.Difference{Key: key(), Kind: kind})
	}
}
