// Package metrics scrapes running pipelines, directly and with Prometheus.
package metrics

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/harness"
	"braid/test/stack"
)

const token = "open-sesame"

// watched is a deployment whose replicas serve metrics, with a table of a hundred items.
type watched struct {
	*harness.Deployment
	t       *testing.T
	pg      *harness.PostgresDB
	target  *harness.MongoDB
	metrics map[*harness.Replica]string
}

func watch(t *testing.T, services []string, settings ...string) *watched {
	w := &watched{t: t, pg: harness.Postgres(t), target: harness.Mongo(t), metrics: map[*harness.Replica]string{}}
	w.pg.Exec("CREATE TABLE items (id int PRIMARY KEY, n int); INSERT INTO items SELECT i, i FROM generate_series(1, 100) i")
	w.Deployment = harness.Deploy(t, harness.Only(), harness.Env(append(settings, "BRAID_TOKEN="+token)...))
	for _, service := range services {
		w.replica(service).Start()
	}
	return w
}

func (w *watched) replica(service string) *harness.Replica {
	address := stack.Loopback(harness.FreePort(w.t))
	r := w.NewReplica(service, "BRAID_METRICS_LISTEN="+address)
	w.metrics[r] = address
	return r
}

// apply starts a pipeline that copies the first ninety items into a collection which refuses a negative n.
func (w *watched) apply(name, settings string) {
	create := bson.D{{Key: "create", Value: name}, {Key: "validator", Value: bson.M{"n": bson.M{"$gte": 0}}}}
	require.NoError(w.t, w.target.DB.RunCommand(w.t.Context(), create).Err())
	w.Apply(fmt.Sprintf(`name: %s
%s
sources:
  store: {postgres: {url: %q}}
views:
  some: SELECT id, n FROM store.public.items WHERE id <= 90
sinks:
  copy: {from: some, mongo: {url: %q, database: %s, collection: %[1]s}}
`, name, settings, w.pg.URL, w.target.URL, w.target.Name))
	w.Wait(name)
}

// series is a line of a scrape.
type series struct {
	from  *harness.Replica
	name  string
	value float64
}

type scrape []series

// scrape reads every running replica.
func (w *watched) scrape() (all scrape) {
	for r, address := range w.metrics {
		if r.Pid() == 0 {
			continue
		}
		status, body, err := harness.Get("http://"+address+"/metrics", token)
		require.NoError(w.t, err)
		require.Equal(w.t, http.StatusOK, status, body)
		for _, m := range regexp.MustCompile(`(?m)^([^#\n].*) (\S+)$`).FindAllStringSubmatch(body, -1) {
			value, err := strconv.ParseFloat(m[2], 64)
			require.NoError(w.t, err)
			all = append(all, series{r, m[1], value})
		}
	}
	return all
}

// with returns the series whose names and labels contain all the texts.
func (s scrape) with(texts ...string) scrape {
	return slices.DeleteFunc(slices.Clone(s), func(one series) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(one.name, text) })
	})
}

// within checks that one replica alone has a series, with a value in the range.
func (s scrape) within(least, most float64, texts ...string) error {
	if found := s.with(texts...); len(found) != 1 || found[0].value < least || found[0].value > most {
		return fmt.Errorf("want one series with %s, from %v to %v, and found %v", texts, least, most, found)
	}
	return nil
}

func (s scrape) is(want float64, texts ...string) error { return s.within(want, want, texts...) }

func (s scrape) lacks(texts ...string) error {
	if found := s.with(texts...); len(found) > 0 {
		return fmt.Errorf("want no series with %s, and found %v", texts, found)
	}
	return nil
}

// expect scrapes until all the checks pass at once.
func (w *watched) expect(checks func(scrape) []error) {
	w.t.Helper()
	harness.Eventually(w.t, func() error { return errors.Join(checks(w.scrape())...) })
}
