package verify

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"braid/pkg/api"
)

// How many keys a list names.
const (
	defaultLimit = 20
	maxLimit     = 10_000
)

// byKey puts whole numbers in their order.
func byKey(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b)) }

// summarize counts each exam's suspects, and returns the lasting causes that none of them shows.
func (v *run) summarize(ctx context.Context, exams []*exam) (comparisons []*api.Comparison, unshown causeIndex, err error) {
	index := v.causes.lasting()
	unshown = maps.Clone(index)
	for _, e := range exams {
		c := &api.Comparison{Copy: e.name, Rows: e.rows}
		counts := map[api.DifferenceKind]*int64{
			api.DifferenceKind_DIFFERENCE_KIND_MISSING: &c.Missing, api.DifferenceKind_DIFFERENCE_KIND_EXTRA: &c.Extra,
			api.DifferenceKind_DIFFERENCE_KIND_DIFFERING: &c.Differing, api.DifferenceKind_DIFFERENCE_KIND_PARKED: &c.Parked,
		}
		if err := e.each(ctx, func(s *suspect) error {
			if s.state != confirmed {
				if c.Undecided++; len(c.UndecidedKeys) < v.limit {
					c.UndecidedKeys = append(c.UndecidedKeys, s.Key)
				}
				return nil
			}
			if found := index.explain(e, s); found != nil {
				delete(unshown, found.place)
			}
			if *counts[s.Kind]++; len(c.Differences) < v.limit {
				c.Differences = append(c.Differences, s.Difference)
			}
			return nil
		}); err != nil {
			return nil, nil, err
		}
		slices.SortStableFunc(c.Differences, func(a, b *api.Difference) int { return byKey(a.Key, b.Key) })
		slices.SortFunc(c.UndecidedKeys, byKey)
		comparisons = append(comparisons, c)
	}
	return comparisons, unshown, nil
}

// conclude completes the report.
func (v *run) conclude(ctx context.Context, exams []*exam) (err error) {
	report := v.report
	var unshown causeIndex
	if report.Comparisons, unshown, err = v.summarize(ctx, exams); err != nil {
		return err
	}
	for _, a := range v.audits {
		if a.comparison != nil {
			report.Comparisons = append(report.Comparisons, a.comparison)
		}
	}
	places := slices.SortedFunc(maps.Keys(unshown), func(a, b place) int { return cmp.Or(strings.Compare(a.where, b.where), byKey(a.key, b.key)) })
	for _, at := range places[:min(len(places), v.limit)] {
		report.ParkedKeys = append(report.ParkedKeys, &api.Difference{
			Key: strings.ToValidUTF8(at.key, "\ufffd") + " of " + at.where, Kind: api.DifferenceKind_DIFFERENCE_KIND_PARKED, Cause: api.NewProblem(unshown[at].problem),
		})
	}
	report.Parked = int64(len(places))
	passing := v.causes.fresh()
	if passing > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("records that were parked only in the last round, and may yet be carried: %d", passing))
	}
	switch {
	case report.Parked > 0 || slices.ContainsFunc(exams, func(e *exam) bool { return e.confirmed > 0 }) || slices.ContainsFunc(v.audits, (*audit).differs):
		report.Verdict = "different"
	case len(report.Comparisons) == 0:
		report.Verdict = "unverified"
	case passing > 0 || len(report.Unverified) > 0 || slices.ContainsFunc(exams, func(e *exam) bool { return e.open > 0 }):
		report.Verdict = "partly_verified"
	default:
		report.Verdict = "equal"
	}
	return nil
}
