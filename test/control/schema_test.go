package control_test

import (
	"testing"

	"braid/test/stack"
)

func TestAddedAndWidenedColumnsFlowThrough(t *testing.T) {
	s := newShop(t, stack.CapturePostgres)
	s.start(copied)
	// Nobody waits here: control notices by itself.
	s.pg.Exec("ALTER TABLE people ADD city text DEFAULT 'Oslo'; DELETE FROM people WHERE id = 2")
	s.comesToHold("out", `{"_id":1,"id":1,"name":"Ada","age":36,"city":"Oslo"}`)

	s.pg.Exec("ALTER TABLE people ALTER age TYPE bigint, DROP name; UPDATE people SET age = 5000000000")
	s.Wait(s.Name)
	s.holds("out", `{"_id":1,"id":1,"age":5000000000,"city":"Oslo"}`)
	s.expect(0, s.with("apply", copied), "unchanged")

	// No row changes after this, so the log says nothing of it.
	s.pg.Exec("ALTER TABLE people ADD rank int DEFAULT 3")
	s.Wait(s.Name)
	s.holds("out", `{"_id":1,"id":1,"age":5000000000,"city":"Oslo","rank":3}`)
}

func TestViewStandsStillAndIsMended(t *testing.T) {
	s := newShop(t, stack.CapturePostgres, stack.Joiner)
	s.pg.Exec("CREATE TABLE pets (id int PRIMARY KEY); INSERT INTO pets VALUES (7)")
	file := source + `views:
  names: SELECT name FROM db.public.people
  ages: SELECT age FROM db.public.people
sinks:
  names: {from: names, mongo: {TARGET, collection: names}}
  ages: {from: ages, mongo: {TARGET, collection: ages}}
  pets: {from: db.public.pets, mongo: {TARGET, collection: pets}}
`
	s.start(file)
	s.pg.Exec("ALTER TABLE people RENAME name TO title; DELETE FROM people WHERE id = 2")
	s.expect(1, s.on("wait"), "view names stands still", "no column name")
	s.comesToHold("ages", `{"_id":1,"age":36}`)
	s.reaches("DEGRADED", "view names stands still")
	s.holds("names", `{"_id":1,"name":"Ada"}`, `{"_id":2,"name":"Bo"}`)

	s.pg.Exec("ALTER TABLE people RENAME title TO name")
	s.comesToHold("names", `{"_id":1,"name":"Ada"}`)

	s.pg.Exec("ALTER TABLE pets ALTER id TYPE bigint; INSERT INTO pets VALUES (8); UPDATE people SET age = 37")
	s.expect(1, s.on("wait"), "the key of table db.public.pets has changed", "--allow-destructive")
	s.comesToHold("ages", `{"_id":1,"age":37}`)
	s.expect(1, s.with("apply", file), "--allow-destructive")
	s.start(file, "--allow-destructive")
	s.holds("pets", `{"_id":7,"id":7}`, `{"_id":8,"id":8}`)

	s.pg.Exec("DROP TABLE pets; UPDATE people SET age = 38")
	s.expect(1, s.on("wait"), "table db.public.pets has been dropped or renamed")
	s.comesToHold("ages", `{"_id":1,"age":38}`)
	s.MustBraid(s.on("delete")...)
	s.leftNoTrace()
}
