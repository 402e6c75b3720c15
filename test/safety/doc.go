// Package safety tests Braid's safe defaults, on servers of its own that need TLS and passwords.
package safety
