package console

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/go-rod/rod/lib/input"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"braid/test/harness"
	"braid/test/shop"
	"braid/test/stack"
)

// markup is a table's name and a key. Taken for HTML, it would make an element and a request.
const markup = `<img src=x id=made> & 'naïve'`

func TestARealPipeline(t *testing.T) {
	t.Parallel()
	b := newTab(t)
	s := shop.New(t, harness.Shared(t), 200, harness.Only(stack.Control, stack.CapturePostgres, stack.Joiner, stack.MongoSink))
	b.open(s.ConsoleURL)
	b.lists("h1", "No pipelines yet")
	b.picture("empty")

	s.DB.Exec(`CREATE TABLE "` + markup + `" (id text PRIMARY KEY, n int)`)
	require.NoError(t, s.Target.DB.RunCommand(t.Context(), bson.D{{Key: "create", Value: "scores"}, {Key: "validator", Value: bson.M{"n": bson.M{"$gte": 0}}}}).Err())
	scores := `SELECT id, n FROM db.public."` + markup + `"`
	s.ApplyViews(map[string]string{"brands": shop.Grouped, "scores": scores})
	s.Settle()

	t.Log("the graph")
	b.lists(".title .badge", "Running")
	b.lists("[data-role=source] .name", "db")
	b.gives(`[...document.querySelectorAll('[data-role=table] .name')].map(e => e.textContent).sort().join('|')`, "public."+markup+"|public.orders|public.products")
	b.lists("[data-role=view] .name", "brands", "scores")
	b.lists("[data-role=sink] .kind", "MongoDB · "+s.Target.Name+".brands", "MongoDB · "+s.Target.Name+".scores")
	b.gives("document.querySelectorAll('.edge').length", "5")
	b.fits()

	t.Log("rates")
	b.lists(".node .rate b", "0", "0", "0", "0", "0")
	stop := s.Write(1)
	for _, node := range []string{"source.db", "view.brands", "sink.brands"} {
		b.shows(fmt.Sprintf(".node[data-key=%q] .rate b", node), "[1-9]")
	}
	b.shows(".tile[data-key=written] b", "[1-9]")
	b.gives("document.querySelectorAll('.edge[data-moving]').length", "3")
	b.picture("running")
	stop()

	t.Log("a node's details, by keyboard")
	b.focus(`.node[data-key="view.scores"]`)
	b.press(input.Enter)
	b.lists("#details pre", scores)
	// Changes are sampled, so one may not be enough.
	b.until(func(link string) error {
		s.DB.Exec(`INSERT INTO "` + markup + `" AS t VALUES ('good', 1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1`)
		return hasTraces(s.Servers.JaegerURL, link)
	}, "() => document.querySelector('#details .traces').href")
	b.picture("details")
	b.press(input.Escape)
	b.lists("#details")
	b.gives("document.activeElement.dataset.key", "view.scores")

	t.Log("a dead letter")
	s.DB.Exec(`INSERT INTO "`+markup+`" VALUES ($1, -1)`, markup)
	b.lists(".title .badge", "Degraded")
	b.lists("#letters .cause", "mongo.validator")
	b.shows("#letters td:first-child", regexp.QuoteMeta(markup))
	b.shows("#letters .fix span", "validator")
	b.lists(`.node[data-key="sink.scores"] .badge`, "Degraded")
	b.gives("document.getElementById('made')", "null")
	b.gives("document.activeElement.dataset.key", "view.scores")
	b.resize(1280, 1000, "dark")
	b.picture("letters")
	b.resize(375, 1500, "light")
	b.gives("new Set([...document.querySelectorAll('.card')].map(e => e.style.left)).size", "1")
	b.fits()
	b.picture("narrow")
	b.resize(1280, 800, "light")

	t.Log("a problem and its fix")
	s.Service(stack.MongoSink).Kill()
	b.lists(".title .badge", "Stalled")
	b.shows("#problems .what", "sink.brands: no mongo-sink service is running")
	b.shows("#problems .fix span", "start mongo-sink, with the same KAFKA_BROKERS")
	b.lists("#letters .cause", "mongo.validator")
	b.lists(".tile dd:last-child", "1")
	b.lists("[data-role=sink] .lag")
	b.picture("stalled")
	// The browser logs any failed call, and this one fails whenever Kafka is slow.
	slowKafka := "503 (Service Unavailable) " + s.ConsoleURL + "/api/deadletters"
	b.behaved(s.ConsoleURL, slowKafka)

	t.Log("control goes and comes back")
	s.Service(stack.Control).Kill()
	b.shows("#alerts", "Control is unreachable")
	b.lists("[data-role=view] .name", "brands", "scores")
	b.picture("unreachable")
	s.Service(stack.Control).Start()
	b.lists("#connection", "Live")
	b.lists("#alerts")

	s.MustBraid("pause", s.Name)
	b.lists(".node .badge", "Paused", "Paused", "Paused", "Paused", "Paused")
	b.behaved(s.ConsoleURL, slowKafka, "net::ERR_")
}

// hasTraces makes the search of a link to Jaeger's page through its API.
func hasTraces(jaeger, link string) error {
	query, found := strings.CutPrefix(link, jaeger+"/search?")
	if search, _ := url.ParseQuery(query); !found || !strings.Contains(search.Get("tags"), `"braid.view":"scores"`) {
		return fmt.Errorf("%s is no search for the view in %s", link, jaeger)
	}
	response, err := http.Get(jaeger + "/api/traces?" + query)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var traces struct{ Data []json.RawMessage }
	if err := json.NewDecoder(response.Body).Decode(&traces); err != nil || len(traces.Data) > 0 {
		return err
	}
	return fmt.Errorf("%s finds no trace", link)
}

func TestAToken(t *testing.T) {
	t.Parallel()
	b := newTab(t)
	d := harness.Deploy(t, harness.Only(stack.Control), harness.Env("BRAID_TOKEN=open sesame"))
	b.open(d.ConsoleURL)
	b.lists("h1", "Enter the token")
	for _, wrong := range []string{"open barley", "ключ"} {
		b.gives("document.getElementById('refused').textContent = ''", "")
		b.enter("#token", wrong)
		b.press(input.Enter)
		b.lists("#refused", "Control refused that token.")
	}
	b.picture("token")

	b.enter("#token", "open sesame")
	b.press(input.Enter)
	b.lists("h1", "No pipelines yet")
	b.gives("location.href + document.cookie + localStorage.length", d.ConsoleURL+"/0")
	require.NoError(t, b.page.Reload())
	b.lists("h1", "No pipelines yet")

	b.focus("#sign-out")
	b.press(input.Enter)
	b.lists("h1", "Enter the token")
	b.gives("sessionStorage.length", "0")
	b.behaved(d.ConsoleURL, "401")
}
