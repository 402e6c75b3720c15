// Package dropin tests that the calls, settings and statements of Kafka Connect's and ksqlDB's users work on Braid.
package dropin
