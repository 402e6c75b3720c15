package telemetry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// readWithin keeps a scrape inside Prometheus's usual time-out of ten seconds.
const readWithin = 5 * time.Second

// Metric describes a family of series.
type Metric struct {
	// Name is the one that Prometheus shows.
	Name, Help string
	// Counter says that the value only grows.
	Counter bool
}

// Labels tell the series of a metric apart. They must hold no row values or credentials.
type Labels map[string]string

// With returns the labels and one more.
func (l Labels) With(name, value string) Labels {
	more := Labels{name: value}
	maps.Copy(more, l)
	return more
}

func (l Labels) set() attribute.Set {
	pairs := make([]attribute.KeyValue, 0, len(l))
	for name, value := range l {
		pairs = append(pairs, attribute.String(name, value))
	}
	return attribute.NewSet(pairs...)
}

// Report gives a scrape the present value of one series.
type Report func(m *Metric, value int64, labels Labels)

// State reports a series for each of the states, labelled with it in lower case: 1 for the present one, and 0 for the others.
func (report Report) State(m *Metric, present string, states []string, labels Labels) {
	for _, state := range states {
		report(m, OneIf(state == present), labels.With("state", strings.ToLower(state)))
	}
}

// OneIf is how a metric shows a truth.
func OneIf(truth bool) int64 {
	if truth {
		return 1
	}
	return 0
}

// Metrics is what a service shows to Prometheus. It keeps no series: a scrape
// has those that the readers report during it. The zero value is ready.
type Metrics struct {
	readers    []reader
	histograms histogramReaders
}

type reader struct {
	metrics []*Metric
	read    func(context.Context, Report)
}

// Observe has each scrape call read, which may report the given metrics until it returns. It must precede Handler.
func (m *Metrics) Observe(read func(context.Context, Report), metrics ...*Metric) {
	m.readers = append(m.readers, reader{metrics, read})
}

// ObserveHistogram is Observe for a metric whose series are histograms.
func (m *Metrics) ObserveHistogram(read func(report func(*Histogram, Labels)), metric *Metric) {
	m.histograms = append(m.histograms, histogramReader{metric, read})
}

// Handler returns the handler of /metrics, which also shows the process's memory and processor time.
// From then on changes are sampled even if nothing is traced, for the sinks to time them.
func (m *Metrics) Handler(ctx context.Context, service, instance string) (http.Handler, error) {
	identity, err := identify(ctx, service, instance)
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	export, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithProducer(m.histograms), exporter.WithoutScopeInfo())
	if err != nil {
		return nil, fmt.Errorf("set up the metric exporter: %w", err)
	}
	// The pipelines bound the number of series.
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(export), sdkmetric.WithResource(identity), sdkmetric.WithCardinalityLimit(0))
	for _, r := range m.readers {
		if err := r.register(provider.Meter("braid")); err != nil {
			return nil, fmt.Errorf("set up metrics: %w", err)
		}
	}
	timing.Store(true)
	routes := http.NewServeMux()
	// A compressor costs more memory than these few kilobytes are worth.
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	return routes, nil
}

func (r reader) register(meter metric.Meter) (err error) {
	instruments := map[*Metric]metric.Int64Observable{}
	var all []metric.Observable
	for _, m := range r.metrics {
		var refused error
		if help := metric.WithDescription(m.Help); m.Counter {
			instruments[m], refused = meter.Int64ObservableCounter(m.Name, help)
		} else {
			instruments[m], refused = meter.Int64ObservableGauge(m.Name, help)
		}
		all, err = append(all, instruments[m]), errors.Join(err, refused)
	}
	if err != nil {
		return err
	}
	_, err = meter.RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, readWithin)
		defer cancel()
		r.read(ctx, func(m *Metric, value int64, labels Labels) {
			observer.ObserveInt64(instruments[m], value, metric.WithAttributeSet(labels.set()))
		})
		return nil
	}, all...)
	return err
}

// histogramReaders is a metric producer, since OpenTelemetry has no observable
// histogram, and the ordinary one never forgets a series.
type histogramReaders []histogramReader

type histogramReader struct {
	metric *Metric
	read   func(report func(*Histogram, Labels))
}

func (readers histogramReaders) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	var scope metricdata.ScopeMetrics
	for _, r := range readers {
		data := metricdata.Histogram[float64]{Temporality: metricdata.CumulativeTemporality}
		r.read(func(h *Histogram, labels Labels) { data.DataPoints = append(data.DataPoints, h.point(labels)) })
		scope.Metrics = append(scope.Metrics, metricdata.Metrics{Name: r.metric.Name, Description: r.metric.Help, Data: data})
	}
	return []metricdata.ScopeMetrics{scope}, nil
}
