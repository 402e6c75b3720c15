// Package verify tests `braid verify` on real servers, against damage made by hand.
package verify
