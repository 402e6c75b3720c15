package capture_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"braid/test/harness"
)

func TestSnapshotThenLog(t *testing.T) {
	eachSource(t, func(f *fixture) {
		f.create("items", 5)
		f.create("later", 3)
		f.start(f.listed("items"))
		f.change("items", edit{insertRows, 6, 6, 0}, edit{setN, 1, 1, 1})
		f.change("items", edit{deleteRows, 2, 2, 0})
		f.change("items", edit{moveRow, 3, 3, 30})
		f.expectEqual("items")
		f.expectHistories("items", map[string]int{"r": 2, "ru": 1, "rd-": 2, "c": 2})

		// A table that is added later is copied, and the other one is not.
		f.start(f.listed("items", "later"))
		f.change("later", edit{setN, 1, 3, 1})
		f.change("items", edit{setN, 4, 4, 2})
		f.expectEqual("later")
		f.expectHistories("later", map[string]int{"ru": 3})
		f.expectHistories("items", map[string]int{"r": 1, "ru": 2, "rd-": 2, "c": 2})
	})
}

func TestKilledSnapshotResumes(t *testing.T) {
	eachSource(t, func(f *fixture) {
		const rows = 60_000
		f.create("items", rows)
		f.Apply(f.file("tables: [" + f.listed("items") + "]"))
		for _, copied := range []int64{1, rows / 10} {
			f.awaitCopied(copied)
			f.crash()
		}
		f.expectEqual("items")
		f.expectHistories("items", map[string]int{"r": rows})
	})
}

func TestKillsUnderWritesLeaveEachChangeOnce(t *testing.T) {
	eachSource(t, func(f *fixture) {
		f.create("items", 50)
		f.start(f.listed("items"))
		stop := f.keepEditing("items", func(i int) edit { return edit{addToN, i%5*10 + 1, i%5*10 + 10, 1} })
		for range 3 {
			f.awaitRecords(200)
			f.crash()
		}
		// The position falls inside this transaction.
		f.insert("items", 1000, 30_000)
		stop()
		f.awaitRecords(1000)
		f.crash()
		f.expectEqual("items")
		count := map[string]int{}
		for _, e := range f.events("items") {
			if got := fmt.Sprint(e.After["n"]); got != fmt.Sprint(count[e.Key]) {
				f.t.Fatalf("record %d of %s has n = %s", count[e.Key], e.Key, got)
			}
			count[e.Key]++
		}
	})
}

func TestRepeatedSnapshotsUnderWrites(t *testing.T) {
	eachSource(t, func(f *fixture) {
		const rows = 10_000
		f.create("items", rows)
		random := rand.New(rand.NewPCG(1, 2))
		stop := f.keepEditing("items", func(i int) edit {
			id := 1 + random.IntN(rows)
			return []edit{
				{setN, id, id + 20, i},
				{deleteRows, id, id, 0},
				{moveRow, id, id, -i}, // into the part that is copied first
				{insertRows, rows + 100 + i, rows + 100 + i, 0},
			}[i%4]
		})
		f.start(f.listed("items"))
		for range 2 { // the second comes during the first
			f.MustBraid("snapshot", f.Name, "items")
		}
		f.wait()
		f.MustBraid("snapshot", f.Name, "items")
		f.awaitCopied(1)
		f.crash()
		f.wait()
		stop()
		f.expectEqual("items")
	})
}

func TestLostPositionEndsInACorrectTopic(t *testing.T) {
	eachSource(t, func(f *fixture) {
		if f.lose == nil {
			f.t.Skip("this source runs it on a private server")
		}
		lostPosition(f)
	})
}

func lostPosition(f *fixture) {
	f.create("items", 100)
	f.start(f.listed("items"))
	f.capture.Stop()
	f.change("items", edit{deleteRows, 1, 20, 0}, edit{setN, 91, 100, 1}, edit{insertRows, 200, 200, 0})
	f.lose("items")
	f.capture.Start()
	f.expectEqual("items")
	f.expectHistories("items", map[string]int{"rd-": 20, "rr": 80, "r": 1})
	f.crash()
	f.wait()
	f.expectNotice("again")

	// A recovery that would delete most of the table waits to be accepted.
	f.capture.Stop()
	f.change("items", edit{deleteRows, 1, 80, 0})
	f.lose("items")
	f.capture.Start()
	f.awaitProblem("source.mass_delete", "60 of the 81 rows", "--accept")
	f.crash()
	f.awaitProblem("source.mass_delete", "60 of the 81 rows")
	f.expectHistories("items", map[string]int{"rd-": 20, "rr": 61, "rrr": 20})
	f.MustBraid("resume", f.Name, "--accept")
	f.expectEqual("items")
}

func TestDeletedTopicsAreFilledAgain(t *testing.T) {
	eachSource(t, func(f *fixture) {
		f.create("items", 100)
		f.start(f.listed("items"))
		f.Servers.DeleteTopic(f.topic("items"))
		harness.Eventually(f.t, func() error { return contains(fmt.Sprint(f.status().Notices), "was deleted: copying") })
		f.expectEqual("items")
		f.expectHistories("items", map[string]int{"r": 100})

		f.capture.Stop()
		f.change("items", edit{deleteRows, 1, 10, 0})
		f.Servers.DeleteTopic(f.Prefix + "." + f.Name + ".source.db.position")
		f.capture.Start()
		f.expectEqual("items")
		f.expectNotice("no position was stored")
	})
}

func TestAnotherDatabaseStopsThePipeline(t *testing.T) {
	eachSource(t, func(f *fixture) {
		if f.lose == nil {
			f.t.Skip("this source runs it on a private server")
		}
		anotherDatabase(f, sources[f.kind](f.t))
	})
}

func anotherDatabase(f *fixture, other database) {
	first := f.database
	f.create("items", 10)
	f.database = other
	f.create("items", 2)
	point := func(db database) {
		f.capture.Stop()
		f.capture.SetEnv("BRAID_SECRET_URL=" + db.url)
		f.capture.Start()
	}
	point(first)
	f.url = "${BRAID_SECRET_URL}"
	f.start(f.listed("items"))

	point(other)
	f.awaitProblem("source.identity_changed", "items had 10 rows", "--accept")
	point(first)
	f.wait()
	f.expectHistories("items", map[string]int{"r": 10})

	point(other)
	f.awaitProblem("source.identity_changed")
	f.MustBraid("resume", f.Name, "--accept")
	f.expectEqual("items")
}

func TestAppendOnlyTableIsCopiedOnceAcrossKills(t *testing.T) {
	eachSource(t, func(f *fixture) {
		const rows = 20_000
		f.create("items", rows)
		stop := f.keepEditing("items", func(i int) edit {
			id := (rows + 1 + i) * (i%2*2 - 1)
			return edit{insertRows, id, id, 1}
		})
		f.Apply(f.file("tables: [{" + f.entry("items") + ", append_only: true}]"))
		for _, copied := range []int64{1, rows / 10} {
			f.awaitCopied(copied)
			f.crash()
		}
		f.wait()
		stop()
		f.expectAppended("items")
	})
}

func TestZombieWritesNothing(t *testing.T) {
	eachSource(t, func(f *fixture) {
		f.create("items", 10)
		f.start(f.listed("items"))
		replicas := []*harness.Replica{f.capture, f.AddReplica(f.service)}
		f.wait()
		if len(f.status().Partitions) == 0 {
			replicas[0], replicas[1] = replicas[1], replicas[0]
		}
		replicas[0].Freeze()
		f.change("items", edit{setN, 1, 10, 1})
		f.capture = replicas[1]
		f.awaitRecords(10)
		f.change("items", edit{setN, 1, 10, 2})
		replicas[0].Thaw()
		f.expectEqual("items")
		f.expectHistories("items", map[string]int{"ruu": 10})
	})
}
