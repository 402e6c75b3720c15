package main

import (
	"fmt"
	"slices"

	"braid/test/bench"
)

type results []bench.Result

func (all results) where(keep func(bench.Result) bool) results {
	return slices.DeleteFunc(slices.Clone(all), func(r bench.Result) bool { return !keep(r) })
}

func (all results) suite(name string) results {
	return all.where(func(r bench.Result) bool { return r.Suite == name && r.Error == "" })
}

// of returns a contender's measurements of a row. A round that was run again replaces the earlier one.
func (all results) of(row, contender string, size int) (found results) {
	for _, r := range all {
		if r.Row == row && r.Contender == contender && r.Size == size {
			found = append(slices.DeleteFunc(found, func(earlier bench.Result) bool { return earlier.Round == r.Round }), r)
		}
	}
	return found
}

// sizes returns the last two sizes that a row was measured at, the smaller first.
func (all results) sizes(row string) (sizes []int) {
	for _, r := range slices.Backward(all) {
		if r.Row == row && len(sizes) < 2 && !slices.Contains(sizes, r.Size) {
			sizes = append(sizes, r.Size)
		}
	}
	slices.Sort(sizes)
	return sizes
}

// latest is of, at the size that the row was last measured at.
func (all results) latest(row, contender string) results {
	for _, r := range slices.Backward(all) {
		if r.Row == row {
			return all.of(row, contender, r.Size)
		}
	}
	return nil
}

// rows returns the names of the rows, in the order in which they first come.
func (all results) rows() (names []string) {
	for _, r := range all {
		if !slices.Contains(names, r.Row) {
			names = append(names, r.Row)
		}
	}
	return names
}

// median is 0 if there are no results.
func (all results) median(figure func(bench.Result) float64) float64 {
	if len(all) == 0 {
		return 0
	}
	var values []float64
	for _, r := range all {
		values = append(values, figure(r))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func seconds(r bench.Result) float64 { return r.Seconds }
func rate(r bench.Result) float64    { return float64(r.Size) / r.Seconds }
func peak(r bench.Result) float64    { return r.Total().PeakMB }
func cpu(r bench.Result) float64     { return r.Total().CPU }

func figure(name string) func(bench.Result) float64 {
	return func(r bench.Result) float64 { return r.Figures[name] }
}

// number has three significant digits, and separates thousands.
func number(n float64) string {
	switch {
	case n >= 1000:
		var rounded float64
		_, _ = fmt.Sscan(fmt.Sprintf("%.3g", n), &rounded)
		return whole(int(rounded))
	case n >= 100:
		return fmt.Sprintf("%.0f", n)
	case n >= 10:
		return fmt.Sprintf("%.1f", n)
	}
	return fmt.Sprintf("%.2f", n)
}

func whole(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", whole(n/1000), n%1000)
}
