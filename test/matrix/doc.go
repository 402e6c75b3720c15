// Package matrix carries every type from every source to every sink, in one
// deployment. It reads the targets with their own clients, and compares with
// no help from the product's code.
package matrix
