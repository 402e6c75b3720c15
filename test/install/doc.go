// Package install tests Braid as an operator meets it: installed or unpacked,
// run by `braid serve`, upgraded under load, and faced with a newer release's data.
package install
