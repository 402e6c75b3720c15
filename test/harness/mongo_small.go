package harness

import (
	"testing"

	"braid/test/stack"
)

// SmallMongo starts a stack.SmallMongo for this test alone, beside the other shared servers. dir has its files.
func SmallMongo(t testing.TB) (_ *Servers, server *Process, dir string) {
	t.Helper()
	s := Shared(t)
	var err error
	s.private, err = stack.Open(t.TempDir())
	must(t, err)
	s.private.Ports, err = stack.FreePorts()
	must(t, err)
	t.Cleanup(func() { must(t, s.private.Destroy()) })
	small, err := s.private.StartSmallMongo(background)
	must(t, err)
	s.MongoURL = small.URL
	return s, &Process{t: t, process: small.Process}, small.Dir
}
