// Package parity runs Braid and Debezium on the same PostgreSQL tables, and compares what they write.
// It needs the Java peers, and so runs only under 'make test-parity'.
package parity
