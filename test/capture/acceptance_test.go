package capture_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"braid/test/harness"
)

func TestSnapshotThenLog(t *testing.T) {
	eachSource(t, func(f *fixture) {
		f.create("items", 5)
		f.create("later", 3)
		f.start("items")
		f.exec("INSERT INTO items VALUES (6, 0, 'new'); UPDATE items SET n = 1 WHERE id = 1")
		f.exec("DELETE FROM items WHERE id = 2")
		f.exec("UPDATE items SET id = 30 WHERE id = 3")
		f.expectEqual("items")
		f.expectHistories("items", map[string]int{"r": 2, "ru": 1, "rd-": 2, "c": 2})

		// A table that is added later is copied, and the other one is not.
		f.start("items, later")
		f.exec("UPDATE later SET n = 1; UPDATE items SET n = 2 WHERE id = 4")
		f.expectEqual("later")
		f.expectHistories("later", map[string]int{"ru": 3})
		f.expectHistories("items", map[string]int{"r": 1, "ru": 2, "rd-": 2, "c": 2})
	})
}

func TestKilledSnapshotResumes(t *testing.T) {
	eachSource(t, func(f *fixture) {
		const rows = 60_000
		f.create("items", rows)
		f.Apply(f.file("tables: [items]"))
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
		f.start("items")
		stop := f.keepWriting(func(i int) string { return fmt.Sprintf("UPDATE items SET n = n + 1 WHERE id %% 5 = %d", i%5) })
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
		stop := f.keepWriting(func(i int) string {
			id := 1 + random.IntN(rows)
			return []string{
				fmt.Sprintf("UPDATE items SET n = %d WHERE id BETWEEN %d AND %d", i, id, id+20),
				fmt.Sprintf("DELETE FROM items WHERE id = %d", id),
				fmt.Sprintf("UPDATE items SET id = %d WHERE id = %d", -i, id), // into the part that is copied first
				fmt.Sprintf("INSERT INTO items VALUES (%d, 0, 'new')", rows+100+i),
			}[i%4]
		})
		f.start("items")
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
		f.create("items", 100)
		f.start("items")
		f.capture.Stop()
		f.exec("DELETE FROM items WHERE id <= 20; UPDATE items SET n = 1 WHERE id > 90; INSERT INTO items VALUES (200, 0, 'new')")
		f.lose("items")
		f.capture.Start()
		f.expectEqual("items")
		f.expectHistories("items", map[string]int{"rd-": 20, "rr": 80, "r": 1})
		f.crash()
		f.wait()
		f.expectNotice("again")

		// A recovery that would delete most of the table waits to be accepted.
		f.capture.Stop()
		f.exec("DELETE FROM items WHERE id <= 80")
		f.lose("items")
		f.capture.Start()
		f.awaitProblem("source.mass_delete", "60 of the 81 rows", "--accept")
		f.crash()
		f.awaitProblem("source.mass_delete", "60 of the 81 rows")
		f.expectHistories("items", map[string]int{"rd-": 20, "rr": 61, "rrr": 20})
		f.MustBraid("resume", f.Name, "--accept")
		f.expectEqual("items")
	})
}

func (f *fixture) deleteTopic(name string) {
	admin, err := kafka.NewAdminClient(&kafka.ConfigMap{"bootstrap.servers": f.Servers.KafkaBrokers})
	must(f.t, err)
	defer admin.Close()
	results, err := admin.DeleteTopics(f.t.Context(), []string{name})
	if must(f.t, err); results[0].Error.Code() != kafka.ErrNoError {
		f.t.Fatal(results[0].Error)
	}
}

func TestDeletedTopicsAreFilledAgain(t *testing.T) {
	eachSource(t, func(f *fixture) {
		f.create("items", 100)
		f.start("items")
		f.deleteTopic(f.topic("items"))
		harness.Eventually(f.t, func() error { return contains(fmt.Sprint(f.status().Notices), "was deleted: copying") })
		f.expectEqual("items")
		f.expectHistories("items", map[string]int{"r": 100})

		f.capture.Stop()
		f.exec("DELETE FROM items WHERE id <= 10")
		f.deleteTopic(f.Prefix + "." + f.Name + ".source.db.position")
		f.capture.Start()
		f.expectEqual("items")
		f.expectNotice("no position was stored")
	})
}

func TestAnotherDatabaseStopsThePipeline(t *testing.T) {
	eachSource(t, func(f *fixture) {
		other := postgres(harness.Postgres(f.t))
		if f.kind == "mssql" {
			other = mssql(f.t)
		}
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
		f.start("items")

		point(other)
		f.awaitProblem("source.identity_changed", "items had 10 rows", "--accept")
		point(first)
		f.wait()
		f.expectHistories("items", map[string]int{"r": 10})

		point(other)
		f.awaitProblem("source.identity_changed")
		f.MustBraid("resume", f.Name, "--accept")
		f.expectEqual("items")
	})
}

func TestAppendOnlyTableIsCopiedOnceAcrossKills(t *testing.T) {
	eachSource(t, func(f *fixture) {
		const rows = 20_000
		f.create("items", rows)
		stop := f.keepWriting(func(i int) string {
			return fmt.Sprintf("INSERT INTO items VALUES (%d, 1, 'new')", (rows+1+i)*(i%2*2-1))
		})
		f.Apply(f.file("tables: [{name: items, append_only: true}]"))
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
		f.start("items")
		replicas := []*harness.Replica{f.capture, f.AddReplica(f.service)}
		f.wait()
		if len(f.status().Partitions) == 0 {
			replicas[0], replicas[1] = replicas[1], replicas[0]
		}
		replicas[0].Freeze()
		f.exec("UPDATE items SET n = 1")
		f.capture = replicas[1]
		f.awaitRecords(10)
		f.exec("UPDATE items SET n = 2")
		replicas[0].Thaw()
		f.expectEqual("items")
		f.expectHistories("items", map[string]int{"ruu": 10})
	})
}
