// Package console tests control's console in Chromium. 'make test-console' runs it.
package console
