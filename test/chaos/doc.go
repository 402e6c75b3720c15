// Package chaos breaks a running Braid, and judges what comes out with an
// oracle that shares no code with it. docs/faults.md describes the method.
package chaos
