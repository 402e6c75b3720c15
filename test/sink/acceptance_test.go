package sink

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"braid/pkg/api"
	"braid/pkg/bus"
	"braid/pkg/row"
	"braid/pkg/sink"
	"braid/pkg/spec"
	"braid/test/harness"
)

// store is a fresh target of people, as the acceptance suite sees it from outside.
type store interface {
	Sink() spec.Sink
	// People returns each id's name, and Names those of appended rows, sorted, with "" for NULL.
	People() map[int]string
	Names() []string
	// Plant writes rows behind the sink's back.
	Plant(from, to int)
	Drop()
	// Refuse makes the target reject one name, and no other.
	Refuse(name string)
	// Leftovers counts the bookkeeping that the sink keeps in the target.
	Leftovers() int
}

// uniqueStore is a store that can have a unique index.
type uniqueStore interface{ RequireUniqueNames() }

// servedStore is a store whose service needs settings, as NAME=value.
type servedStore interface{ Settings() []string }

// fixture is a kind of sink, as its own test file hands it to runAcceptance.
type fixture struct {
	// New returns a target that does not exist yet. Its rows have a name, and an id unless they are a stream's.
	// appends says that the sink will append, so a table that the store makes must have no key.
	New func(t *testing.T, appends bool) store
	// OnlyAppends leaves out the cases that upsert, and OnlyStreams the one that appends a keyed topic.
	OnlyAppends, OnlyStreams bool
	// RefusesNothing says that the store's Refuse has no effect.
	RefusesNothing bool
	// Skip gives, by a case's name, why it cannot apply.
	Skip map[string]string
}

// trial is one case's rig and target.
type trial struct {
	*rig
	store
}

// runAcceptance tests what every sink promises.
func runAcceptance(t *testing.T, f fixture) {
	run := func(appends bool, cases map[string]func(trial)) {
		for name, test := range cases {
			t.Run(name, func(t *testing.T) {
				if why := f.Skip[name]; why != "" {
					t.Skip(why)
				}
				t.Parallel()
				c := newTrial(t, f.New(t, appends), people)
				c.refusesNothing = f.RefusesNothing
				test(c)
			})
		}
	}
	run(true, map[string]func(trial){
		"stream":         streamAppendsOnce,
		"stream zombie":  zombieAppendsNothing,
		"stream letters": lettersAppendOnce,
		"expired stream": expiredStreamStops,
	})
	if !f.OnlyStreams {
		run(true, map[string]func(trial){"change log": changesAppendOnce})
	}
	if f.OnlyAppends {
		return
	}
	run(false, map[string]func(trial){
		"changes":               changesArrive,
		"kill":                  killUnderLoad,
		"zombie":                zombieWritesNothing,
		"remade topic":          remadeTopicIsSwept,
		"sweep under load":      sweepSparesLiveRows,
		"lost place":            lostPlaceReloads,
		"absence":               longAbsenceReloads,
		"adopt and delete":      adoptAndTearDown,
		"dead letters":          lettersAreParkedAndRetried,
		"stop on error":         stopOnError,
		"unique index":          orderClashesMend,
		"changed topic and key": askedSweepNeedsNoAccept,
	})
}

func newTrial(t testing.TB, s store, schema row.Schema) trial {
	var settings []string
	if served, needs := s.(servedStore); needs {
		settings = served.Settings()
	}
	return trial{newRig(t, harness.Shared(t), s.Sink(), schema, settings...), s}
}

// mustRefuse is Refuse for a case that is of no use without it.
func (c trial) mustRefuse(name string) {
	if c.refusesNothing {
		c.t.Skip("the target cannot be made to refuse a row")
	}
	c.Refuse(name)
}

// requireUniqueNames reports whether the store can.
func (c trial) requireUniqueNames() bool {
	s, can := c.store.(uniqueStore)
	if can {
		s.RequireUniqueNames()
	}
	return can
}

// converged flushes, and wants the target right on the first read.
func (c trial) converged(letters int64) {
	c.t.Helper()
	c.flush(letters)
	got := c.People()
	if maps.Equal(got, c.want) {
		return
	}
	for id, name := range c.want {
		if got[id] != name {
			c.t.Fatalf("row %d is %q, want %q", id, got[id], name)
		}
	}
	c.t.Fatalf("the target has %d rows, want %d", len(got), len(c.want))
}

// churn commits random puts and deletes.
func (c trial) churn(random *rand.Rand, changes, keys int) {
	for range changes {
		if id := random.IntN(keys); random.IntN(4) == 0 {
			c.remove(id)
		} else {
			c.put(id, fmt.Sprint(random.Int64()))
		}
	}
	c.commit()
}

// awaitWrites returns once a replica has stored more than it had at the call.
func (c trial) awaitWrites(replica *harness.Replica, cause func()) {
	before := c.status(replica).GetRecords()
	cause()
	c.awaitStatus(replica, func(s *api.UnitStatus) bool { return s.Records > before })
}

func changesArrive(c trial) {
	c.start().putRange(0, 5000, "first")
	c.converged(0)
	// The transaction's markers may come after the flush, and count as lag until the sink has passed them.
	c.awaitStatus(c.replicas[0], func(s *api.UnitStatus) bool { return s.LagRecords == 0 })
	if status := c.status(c.replicas[0]); status.Records != 5000 {
		c.t.Fatalf("a first load should write each row once: %v", status)
	}
	// The last change to a key wins, whatever came before it in the batch.
	c.put(1, "a")
	c.remove(1)
	c.remove(2)
	c.put(2, "b")
	c.put(3, "c")
	c.put(3, "d")
	c.remove(9999)
	c.converged(0)

	// An aborted transaction moves the position and nothing else.
	aborted, err := c.cluster.NewWriter(c.ctx, c.deploy.Name+".aborted")
	must(c.t, err)
	for id := range 60_000 { // more than the client holds back
		must(c.t, aborted.Write(c.record(idKey(id%10), row.Row{text("aborted")})))
	}
	aborted.Close()
	c.converged(0)
	all := bus.Start(c.topic.Name, 0, 1, 2, 3)
	harness.Eventually(c.t, func() error {
		ends, err := c.cluster.Ends(c.ctx, all.Partitions()...)
		must(c.t, err)
		published, err := c.cluster.GroupOffsets(c.ctx, c.pipeline.Group(c.cluster.Prefix, c.sink.Unit()), all)
		if err == nil && !maps.Equal(published, ends) {
			return fmt.Errorf("the sink has published %v, want %v", published, ends)
		}
		return err
	})
	c.awaitStatus(c.replicas[0], func(s *api.UnitStatus) bool { return s.State == api.UnitState_UNIT_STATE_RUNNING })

	c.Drop()
	c.converged(0)
	c.expectNotice("dropped or replaced")
}

func killUnderLoad(c trial) {
	c.start()
	random, replica := rand.New(rand.NewPCG(1, 1)), c.replicas[0]
	for range 4 {
		c.awaitWrites(replica, func() { c.churn(random, 8000, 10_000) })
		replica.Kill()
		replica.Start()
	}
	c.converged(0)
}

func zombieWritesNothing(c trial) {
	c.start().addReplica()
	random, zombie, heir := rand.New(rand.NewPCG(2, 2)), c.replicas[0], c.replicas[1]
	c.awaitWrites(zombie, func() { c.putRange(0, 20_000, "stale") })
	zombie.Freeze()
	c.replicas = c.replicas[1:]
	for id := range 20_000 {
		c.remove(id)
	}
	c.churn(random, 500, 20_000)
	c.converged(0)

	// With the heir gone, any write that the zombie got through would stay.
	heir.Stop()
	zombie.Thaw()
	c.replicas = []*harness.Replica{zombie}
	c.converged(0)
}

func remadeTopicIsSwept(c trial) {
	c.start().putRange(0, 300, "old")
	c.converged(0)
	bookkeeping := c.Leftovers()

	c.remakeTopic()
	c.putRange(100, 200, "new")
	c.awaitStatus(c.replicas[0], func(s *api.UnitStatus) bool {
		return strings.Contains(s.Detail, "waiting for a whole load") && c.People()[199] == "new199"
	})
	if n := len(c.People()); n != 300 {
		c.t.Fatalf("%d rows are left before the topic is whole, want all 300", n)
	}
	c.putRange(200, 310, "new")
	c.markLoaded()
	c.converged(0)
	c.expectNotice("was made again")
	c.expectNotice("deleted 100 ")

	// An earlier accept does not count for a later sweep.
	c.pipeline.Accepted++
	c.apply()
	c.remakeTopic()
	c.putRange(100, 110, "few")
	c.markLoaded()
	c.flushFails("sink.mass_delete", "200 of the 210", "--accept")
	c.replicas[0].Kill()
	c.replicas[0].Start()
	c.flushFails("sink.mass_delete", "200 of the 210")
	if n := len(c.People()); n != 210 {
		c.t.Fatalf("%d rows are left by a sweep that is held, want 210", n)
	}
	c.pipeline.Accepted++
	c.apply()
	c.converged(0)
	if n := c.Leftovers(); n != bookkeeping {
		c.t.Fatalf("the sweeps left %d entries of bookkeeping, want %d", n, bookkeeping)
	}
}

// Rows that are about to be swept come back unchanged, on both replicas, while the sweeper is killed.
func sweepSparesLiveRows(c trial) {
	const rows = 12_000
	c.Plant(0, rows)
	c.sink.Adopt = true
	c.makeTopic()
	c.apply()
	c.addReplica()
	sweeper := c.replicas[slices.IndexFunc(c.replicas, func(r *harness.Replica) bool { return slices.Contains(c.status(r).Partitions, 0) })]
	c.markLoaded()
	killed := false
	for id := 0; id < rows; id += 7 {
		if c.put(rows-id, "planted"); id%100 == 0 {
			c.commit()
			if !killed && strings.Contains(c.status(sweeper).GetDetail(), "sweeping") {
				sweeper.Kill()
				sweeper.Start()
				killed = true
			}
		}
	}
	c.converged(0)
}

func lostPlaceReloads(c trial) {
	c.start().putRange(0, 100, "old")
	c.converged(0)
	c.pause()
	c.putRange(0, 100, "missed")
	c.truncate()
	c.putRange(10, 100, "new")
	c.resume()
	c.converged(0)
	c.expectNotice("no longer in the topic")
}

func longAbsenceReloads(c trial) {
	const life = 5 * time.Second
	c.makeTopic()
	c.keepTombstonesFor(life)
	c.start().putRange(0, 100, "row")
	c.converged(0)
	c.pause()
	// This is a row whose tombstone came and went in the absence.
	c.Plant(100, 110)
	time.Sleep(life)
	c.resume()
	c.converged(0)
	c.expectNotice("keeps deletes for 5s")
}

func adoptAndTearDown(c trial) {
	c.Plant(0, 50)
	expectProblem(c.t, c.expectProblems("sink.not_empty")[0], "sink.not_empty", "adopt: true")
	c.start().putRange(45, 55, "ours")
	c.flushFails("sink.not_empty")
	c.sink.Adopt = true
	if response := c.check(); len(response.Problems) > 0 || len(response.Claims) != 1 || !strings.HasPrefix(response.Changes[0], "adopt") {
		c.t.Fatalf("check says %v", response)
	}
	c.apply()
	c.converged(0)
	c.sink.Adopt = false
	if response := c.check(); len(response.Problems)+len(response.Changes) > 0 {
		c.t.Fatalf("check says %v about the sink's own target", response)
	}

	// Another pipeline can neither take the target nor tear it down.
	id := c.pipeline.ID
	c.pipeline.ID, c.sink.Adopt = "other", true
	c.expectProblems("sink.other_writer")
	c.tearDown()
	c.expectProblems("sink.other_writer")

	c.pipeline.ID, c.sink.Adopt = id, false
	c.pause()
	c.tearDown()
	c.tearDown()
	if !maps.Equal(c.People(), c.want) || c.Leftovers() != 0 {
		c.t.Fatalf("tearing down left %d rows and %d entries of bookkeeping", len(c.People()), c.Leftovers())
	}
	c.pipeline.ID = "again"
	expectProblem(c.t, c.expectProblems("sink.not_empty")[0], "sink.not_empty", "braid delete", "adopt: true")
}

func lettersAreParkedAndRetried(c trial) {
	const private = "private-value"
	c.mustRefuse(private)
	c.start().putRange(0, 500, "row")
	c.converged(0)
	refused := func(id int) { c.write(c.record(idKey(id), row.Row{text(private)})) }
	for id := 0; id < 1000; id++ {
		if id%25 == 0 {
			refused(id)
		} else {
			c.put(id, "good")
		}
	}
	garbled := c.record(idKey(1), nil)
	garbled.Value = []byte("not Avro")
	c.put(1, "row1")
	c.converged(40)
	c.write(garbled)
	garbled.Key = []byte("no key")
	c.write(garbled)
	c.converged(42)
	letters := c.letters()
	if string(letters["1"].Value) != "not Avro" || letters["(unreadable)"] == nil || letters["25"].Problem.Fix == "" {
		c.t.Fatalf("the letters are %v", letters)
	}
	if strings.Contains(letters["25"].Problem.Error()+c.replicas[0].Log(), private) {
		c.t.Fatal("a row's value is in a problem or the log")
	}

	// A good version or a delete clears a letter.
	c.put(1, "mended")
	c.put(25, "mended")
	c.remove(50)
	garbled.Value = nil
	c.write(garbled)
	c.converged(38)

	// A crash between storing a good version and clearing the letter leaves one that is stale.
	deadLetters := c.pipeline.DeadLetterTopic(c.cluster.Prefix)
	for _, m := range c.deploy.Servers.ReadTopic(deadLetters) {
		if m.Value != nil {
			must(c.t, c.cluster.Send(c.ctx, bus.Record{Partition: bus.Partition{Topic: deadLetters}, Key: m.Key, Value: m.Value}))
		}
	}
	c.Refuse("")
	c.retryLetters()
	for id := 0; id < 1000; id += 25 {
		if id != 25 && id != 50 {
			c.want[id] = private
		}
	}
	c.converged(0)
	if letters := c.letters(); len(letters) > 0 {
		c.t.Fatalf("%d letters are left", len(letters))
	}
}

func stopOnError(c trial) {
	c.pipeline.StopOnError = true
	c.mustRefuse("bad")
	unique := c.requireUniqueNames()
	c.start()
	a, b := c.idsIn(0, 1)[0], c.idsIn(1, 1)[0]
	c.put(a, "x")
	c.put(b, "y")
	c.converged(0)
	c.put(a, "y")
	c.put(b, "x")
	c.converged(0)

	c.put(1000, "bad")
	if _, p := c.tryFlush(); p == nil || !strings.Contains(p.What, "key 1000") {
		c.t.Fatalf("flush gives %v, want a stop at key 1000", p)
	}
	c.Refuse("")
	if c.converged(0); !unique {
		return
	}

	c.put(1001, "x")
	c.commit()
	c.awaitStatus(c.replicas[0], func(s *api.UnitStatus) bool { return s.Problem.GetCode() == sink.Clash })
	c.put(1001, "z")
	c.converged(0)
}

func orderClashesMend(c trial) {
	if !c.requireUniqueNames() {
		c.t.Skip("the target has no unique indexes")
	}
	c.start().addReplica()
	c.putRange(0, 60, "name")
	c.converged(0)
	swap := func(a, b int) {
		was := c.want[a]
		c.put(a, c.want[b])
		c.put(b, was)
	}
	together := c.idsIn(0, 2)
	swap(together[0], together[1])
	c.converged(0)
	swap(c.idsIn(0, 1)[0], c.idsIn(3, 1)[0])
	c.converged(0)
	for id := range 59 {
		swap(id, id+1)
	}
	c.converged(0)

	// A real clash keeps the old version, and ends by itself when the other row leaves.
	c.write(c.record(idKey(1), row.Row{text(c.want[2])}))
	c.converged(1)
	expectProblem(c.t, c.letters()["1"].Problem, sink.Clash)
	c.want[1] = c.want[2]
	c.remove(2)
	c.converged(0)
}

func askedSweepNeedsNoAccept(c trial) {
	c.start().putRange(0, 100, "old")
	c.converged(0)

	c.topic.Name, c.topic.Partitions = c.topic.Name+"2", 2
	c.sink.From = c.topic.Name
	if changes := c.check().Changes; len(changes) != 1 || !strings.Contains(changes[0], "now reads") {
		c.t.Fatalf("check foresees %q", changes)
	}
	clear(c.want)
	c.start().putRange(90, 110, "other")
	c.converged(0)

	c.pause()
	c.topic.Schema.Key = []row.Column{column("id", row.Int32)}
	c.remakeTopic()
	c.write(c.record(row.Row{row.NewInt(row.Int32, 100)}, row.Row{text("narrow")}))
	c.want[100] = "narrow"
	c.markLoaded()
	c.resume()
	c.converged(0)
	c.expectNotice("the key has changed")
}
