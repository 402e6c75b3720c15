package control_test

import (
	"fmt"
	"testing"

	"braid/pkg/deadletter"
	"braid/test/stack"
)

func TestUnitsWithTooManyFaultsGoOnOnceTheRowsAreMended(t *testing.T) {
	const rows = deadletter.MaxLetters + 200
	s := newShop(t, stack.Joiner)
	topic := s.Name + "_users"
	s.Servers.MakeTopic(topic, 2, "compact")
	produce := func(from, to int, value string) {
		var records []string
		for id := from; id <= to; id++ {
			records = append(records, fmt.Sprintf(`{"id":%d}`, id), fmt.Sprintf(value, id))
		}
		s.Servers.Produce(topic, records...)
	}
	s.start(`
name: NAME
sources:
  k: {kafka: {}, tables: [{name: NAME_users, key: [id], columns: {id: int}}]}
views:
  v: SELECT id FROM k.NAME_users
sinks:
  out: {from: v, mongo: {TARGET, collection: out}}
  copy: {from: k.NAME_users, mongo: {TARGET, collection: copy}}
`)
	produce(1, rows, `{"id":%d`)
	s.reaches("FAILED", "view.v: 10000 records have failed", "sink.copy: 10000 records have failed")

	produce(2, rows+1, `{"id":%d}`)
	s.reaches("DEGRADED", "dead letters in pipeline "+s.Name+": 2 ")
	s.expect(1, s.on("wait"), "view.v parked key 1 of", "sink.copy parked key 1 of")
	produce(1, 1, `{"id":%d}`)
	s.expect(0, s.on("verify"), fmt.Sprintf("sink out: %d rows, all equal", rows+1), fmt.Sprintf("sink copy: %d rows, all equal", rows+1))
}
