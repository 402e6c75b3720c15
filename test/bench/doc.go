// Package bench measures Braid and its peers on real servers. `make bench` runs it.
//
// Invariant: a figure is recorded only once the output has been found equal to
// PostgreSQL's own answer. A trial that fails is recorded as such, and the run goes on.
package bench
