// Package bench measures whole pipelines, through the braid command, on real
// servers. Each clock stops when `braid wait` returns, and each result is then
// checked against PostgreSQL's own answer. `make bench` runs it.
package bench
