// Package e2e tests whole pipelines, through the braid command, on real servers.
package e2e
