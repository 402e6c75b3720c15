package metrics

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/require"

	"braid/test/harness"
	"braid/test/manual"
	"braid/test/stack"
)

var (
	metricName = regexp.MustCompile(`\b(?:braid_\w+|process_\w+|target_info|up)\b`)
	selector   = regexp.MustCompile(`(` + metricName.String() + `)(\{[^}]*\})?`)
	matcher    = regexp.MustCompile(`(\w+)=~?"([^"]*)"`)
	grouping   = regexp.MustCompile(`\b(?:by|on|group_left) \(([^)]*)\)`)
	// shownLabel is a label in a legend or an annotation.
	shownLabel = regexp.MustCompile(`\{\{(?: \$labels\.)?(\w+)`)
)

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(stack.Root(), name))
	require.NoError(t, err)
	return string(text)
}

type prometheus struct {
	t       *testing.T
	address string
}

// startPrometheus scrapes the replicas as the manual says, and evaluates the alerts.
func startPrometheus(t *testing.T, replicas ...string) *prometheus {
	dir := t.TempDir()
	blocks := slices.DeleteFunc(manual.Blocks(t, "docs/operations.md", "yaml"), func(b manual.Block) bool { return !strings.Contains(b.Text, "scrape_configs") })
	config := "global: {scrape_interval: 2s, evaluation_interval: 1s}\n" + manual.Script(t, blocks,
		"deploy/", stack.Root()+"/deploy/", "/secrets/token", "token",
		"control:9464, capture-postgres:9464, joiner:9464, mongo-sink:9464", strings.Join(replicas, ", "))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "token"), []byte(token), 0o600))
	p := &prometheus{t, stack.Loopback(harness.FreePort(t))}
	var log strings.Builder
	cmd := exec.CommandContext(t.Context(), harness.OperationsTool(t, "prometheus"), "--web.listen-address="+p.address)
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = dir, &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() { // the test's end has killed it
			t.Logf("the log of Prometheus:\n%s", &log)
		}
	})
	return p
}

// query returns the labels of each series in the answer, which must have some.
func (p *prometheus) query(expression string) (found []map[string]string, err error) {
	_, body, err := harness.Get("http://"+p.address+"/api/v1/query?query="+url.QueryEscape(expression), "")
	if err != nil {
		return nil, err
	}
	var answer struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	if json.Unmarshal([]byte(body), &answer) != nil || len(answer.Data.Result) == 0 {
		return nil, fmt.Errorf("%s gives %s", expression, body)
	}
	for _, r := range answer.Data.Result {
		found = append(found, r.Metric)
	}
	return found, nil
}

// checkQueries requires all that the alerts and the dashboard name, and an answer for each panel.
func (p *prometheus) checkQueries() {
	var alerts struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations struct{ Summary string }
			}
		}
	}
	require.NoError(p.t, yaml.Unmarshal([]byte(read(p.t, "deploy/monitoring/alerts.yml")), &alerts))
	require.NotEmpty(p.t, alerts.Groups[0].Rules)
	for _, rule := range alerts.Groups[0].Rules {
		require.Contains(p.t, read(p.t, "docs/operations.md"), "| `"+rule.Alert+"` |")
		harness.Eventually(p.t, func() error { return p.checkNames(rule.Expr, rule.Annotations.Summary) })
	}

	for _, wrong := range []string{"braid_lag", `braid_unit_state{state=~"failed|broken"}`, "sum by (view) (braid_lag_records)"} {
		require.Error(p.t, p.checkNames(wrong, ""), wrong)
	}

	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	require.NoError(p.t, json.Unmarshal([]byte(read(p.t, "deploy/monitoring/dashboard.json")), &dashboard))
	require.NotEmpty(p.t, dashboard.Panels)
	for _, variable := range dashboard.Templating.List {
		if m := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query); variable.Type == "query" {
			harness.Eventually(p.t, func() error { return p.checkNames(m[1], "{{"+m[2]+"}}") })
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			expression := strings.NewReplacer("$pipeline", ".+", "$__rate_interval", "5m").Replace(target.Expr)
			harness.Eventually(p.t, func() error {
				found, err := p.query(expression)
				return errors.Join(err, p.checkNames(expression, ""), hasLabels(found, shownLabel, target.LegendFormat))
			})
		}
	}
}

// checkNames requires each metric, label and label value of an expression, and each label of the text beside it.
func (p *prometheus) checkNames(expression, text string) error {
	var all []map[string]string
	for _, m := range selector.FindAllStringSubmatch(expression, -1) {
		selectors := []string{m[0]}
		for _, label := range matcher.FindAllStringSubmatch(m[2], -1) {
			for value := range strings.SplitSeq(label[2], "|") {
				selectors = append(selectors, fmt.Sprintf("%s{%s=~%q}", m[1], label[1], value))
			}
		}
		for _, s := range selectors {
			found, err := p.query(s)
			if err != nil {
				return err
			}
			all = append(all, found...)
		}
	}
	if len(all) == 0 {
		return fmt.Errorf("%s names none of Braid's metrics", expression)
	}
	return errors.Join(hasLabels(all, grouping, expression), hasLabels(all, shownLabel, text))
}

// hasLabels requires of some series each label that a pattern finds in a text.
func hasLabels(found []map[string]string, pattern *regexp.Regexp, text string) error {
	for _, m := range pattern.FindAllStringSubmatch(text, -1) {
		for label := range strings.SplitSeq(m[1], ", ") {
			if !slices.ContainsFunc(found, func(labels map[string]string) bool { return labels[label] != "" }) {
				return fmt.Errorf("no series has the label %s of %s", label, text)
			}
		}
	}
	return nil
}

// expectAlerts waits until a selector finds just these alerts, pending or firing, each given as its name and any pipeline.
func (p *prometheus) expectAlerts(selector string, want ...string) {
	harness.Eventually(p.t, func() error {
		found, err := p.query(selector)
		var got []string
		for _, labels := range found {
			got = append(got, strings.TrimSpace(labels["alertname"]+" "+labels["pipeline"]))
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("the alerts are %q, and should be %q", got, want)
		}
		return err
	})
	_, summaries, err := harness.Get("http://"+p.address+"/api/v1/alerts", "")
	require.NoError(p.t, err)
	require.NotContains(p.t, summaries, "error expanding template")
}
