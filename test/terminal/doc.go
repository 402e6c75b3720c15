// Package terminal tests what a person at a terminal or in an editor meets:
// starter files, progress, completion, the JSON Schema and the tutorial.
package terminal
