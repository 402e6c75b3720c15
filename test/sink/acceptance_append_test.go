package sink

import (
	"fmt"
	"slices"

	"braid/pkg/bus"
	"braid/pkg/format"
	"braid/pkg/row"
)

// holds flushes, and wants exactly these names appended, on the first read.
func (c trial) holds(letters int64, want ...string) {
	c.t.Helper()
	c.flush(letters)
	got, want := c.Names(), slices.Sorted(slices.Values(want))
	if !slices.Equal(got, want) {
		c.t.Fatalf("the target has %d rows from %q, want %d from %q", len(got), got[:min(8, len(got))], len(want), want[:min(8, len(want))])
	}
}

// events commits n records to a stream, and returns their names.
func (c trial) events(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
		c.put(i, names[i])
	}
	c.commit()
	return names
}

func streamAppendsOnce(c trial) {
	c.topic.Stream = true
	c.Refuse("late")
	c.start()
	var want []string
	for round := range 2 {
		c.awaitWrites(c.replicas[0], func() {
			for i := range 6000 {
				want = append(want, fmt.Sprint("event", i%5000))
				c.put(i%7, want[len(want)-1])
			}
			c.remove(round)
			c.commit()
		})
		c.replicas[0].Kill()
		c.replicas[0].Start()
	}
	parked := int64(1)
	if c.put(1, "late"); c.refusesNothing {
		parked = 0
	}
	c.flush(parked)

	// A new topic's offsets start again, and the parked record outlives the old one.
	c.remakeTopic()
	c.put(1, "again")
	c.flush(parked)
	c.Refuse("")
	c.retryLetters()
	c.holds(0, append(want, "late", "again")...)
}

func expiredStreamStops(c trial) {
	c.topic.Stream = true
	c.start().put(c.idsIn(0, 1)[0], "first")
	c.put(c.idsIn(1, 1)[0], "kept") // its partition does not expire, and must not be read again
	c.commit()
	c.deploy.Servers.AwaitTransactions(c.topic.Name) // so that the sink stops after the marker
	c.flush(0)
	c.pause()
	c.put(c.idsIn(0, 1)[0], "lost")
	c.commit()
	c.deploy.Servers.ExpireRecords(c.topic.Name, 1)
	c.put(c.idsIn(0, 1)[0], "last")
	c.pipeline.Accepted++ // an earlier accept does not count
	c.resume()
	c.flushFails("sink.stream_expired", "up to 2 records", "--accept") // a transaction's marker counts too
	c.pipeline.Accepted++
	c.apply()
	c.holds(0, "first", "last", "kept")
}

func zombieAppendsNothing(c trial) {
	c.topic.Stream = true
	c.start().addReplica()
	zombie, heir := c.replicas[0], c.replicas[1]
	var want []string
	c.awaitWrites(zombie, func() { want = c.events("a", 20_000) })
	zombie.Freeze()
	c.replicas = c.replicas[1:]
	want = append(want, c.events("b", 2000)...)
	c.holds(0, want...)

	heir.Stop()
	zombie.Thaw()
	c.replicas[0] = zombie
	c.holds(0, append(want, c.events("c", 100)...)...)
}

// A crash can leave a letter for a record that is stored, or that is yet to be read again.
func lettersAppendOnce(c trial) {
	c.topic.Stream = true
	c.mustRefuse("late")
	c.start().put(1, "late")
	c.holds(1)
	deadLetters := c.pipeline.DeadLetterTopic(c.cluster.Prefix)
	parked := c.deploy.Servers.ReadTopic(deadLetters)
	parkAgain := func() {
		for _, m := range parked {
			must(c.t, c.cluster.Send(c.ctx, bus.Record{Partition: bus.Partition{Topic: deadLetters}, Key: m.Key, Value: m.Value}))
		}
	}
	c.Refuse("")
	c.retryLetters()
	c.holds(0, "late")

	c.pause()
	c.Drop()
	parkAgain()
	c.resume()
	c.holds(0, "late")
}

func changesAppendOnce(c trial) {
	c.sink.Append, c.topic.Envelope = true, true
	c.start()
	event := func(id int, e format.Event) {
		record := c.record(idKey(id), nil)
		tombstone := record
		var err error
		record.Value, err = c.encoder.Event(nil, &e)
		must(c.t, err)
		if c.write(record); e.Op == format.Delete {
			c.write(tombstone)
		}
	}
	var want []string
	for range 2 {
		c.awaitWrites(c.replicas[0], func() {
			for i := range 3000 {
				if i%10 == 9 {
					event(i%7, format.Event{Op: format.Delete, Before: row.Row{text("gone")}})
					want = append(want, "")
					continue
				}
				event(i%7, format.Event{Op: format.Update, After: row.Row{text(fmt.Sprint("version", i))}})
				want = append(want, fmt.Sprint("version", i))
			}
			c.commit()
		})
		c.replicas[0].Kill()
		c.replicas[0].Start()
	}
	c.holds(0, want...)
}
