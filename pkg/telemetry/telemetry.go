// Package telemetry traces single changes from capture to sink, and shows a
// service's metrics to Prometheus.
//
// Capture samples changes by rate, so a hand-typed UPDATE on a quiet system is
// always traced and a backlog costs almost nothing. Later stages trace exactly
// the records that carry a trace context. Metrics are read when they are scraped,
// and cost nothing in between.
package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
)

const (
	changesPerSecond = 10
	traceparent      = "traceparent"
)

var (
	// enabled says that spans are exported, and timing that metrics are served.
	enabled, timing atomic.Bool
	changes         = rate.NewLimiter(changesPerSecond, changesPerSecond)
)

// Start exports traces as the standard OTEL_* variables say, if they name an
// endpoint. The function that it returns sends what is left.
func Start(ctx context.Context, service, instance string) (stop func(context.Context) error, err error) {
	otel.SetTextMapPropagator(propagation.TraceContext{})
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" || os.Getenv("OTEL_SDK_DISABLED") == "true" {
		return func(context.Context) error { return nil }, nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { slog.Warn("cannot export telemetry", "error", err) }))
	exporter, err := otlptracegrpc.New(ctx)
	if err != nil {
		return nil, fmt.Errorf("set up the trace exporter: %w", err)
	}
	identity, err := identify(ctx, service, instance)
	if err != nil {
		return nil, err
	}
	var options []sdktrace.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_SCHEDULE_DELAY") == "" {
		options = append(options, sdktrace.WithBatchTimeout(time.Second/2))
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter, options...), sdktrace.WithResource(identity), sdktrace.WithIDGenerator(ids{}))
	otel.SetTracerProvider(provider)
	enabled.Store(true)
	return provider.Shutdown, nil
}

func identify(ctx context.Context, service, instance string) (*resource.Resource, error) {
	identity, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", service), attribute.String("service.instance.id", instance)),
		resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("read OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	return identity, nil
}

// Sample reports whether to start a trace for a change seen at the given time.
func Sample(now time.Time) bool { return (enabled.Load() || timing.Load()) && changes.AllowN(now, 1) }

// Spans are the traced records of one batch, which end together. The zero value is ready.
type Spans struct{ open []trace.Span }

// BeginChange is Begin for a change that starts a trace. With tracing off, its traceparent serves SinceCommit alone.
func (s *Spans) BeginChange(name string, committed, at time.Time, attributes ...string) string {
	ctx := context.WithValue(context.Background(), committedKey{}, committed)
	if enabled.Load() {
		return s.begin(ctx, name, at, attributes)
	}
	traceID, spanID := ids{}.NewIDs(ctx)
	return traceparentOf(trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{TraceID: traceID, SpanID: spanID})))
}

// Begin starts a span at the given time, under the traceparent of the record
// that caused it. It returns the traceparent for the records that follow from
// it. Attributes come in pairs of name and value, and must hold no row values
// other than keys.
func (s *Spans) Begin(name, parent string, at time.Time, attributes ...string) string {
	if !enabled.Load() {
		return parent
	}
	return s.begin(propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{traceparent: parent}), name, at, attributes)
}

func (s *Spans) begin(ctx context.Context, name string, at time.Time, attributes []string) string {
	ctx, span := otel.Tracer("braid").Start(ctx, name, trace.WithTimestamp(at))
	for i := 0; i+1 < len(attributes); i += 2 {
		span.SetAttributes(attribute.String("braid."+attributes[i], attributes[i+1]))
	}
	s.open = append(s.open, span)
	return traceparentOf(ctx)
}

func traceparentOf(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceparent]
}

// Len returns the number of open spans.
func (s *Spans) Len() int { return len(s.open) }

// End ends all open spans, as failed if err is not nil.
func (s *Spans) End(err error) {
	for _, span := range s.open {
		if err != nil {
			span.SetStatus(codes.Error, err.Error())
		}
		span.End()
	}
	s.open = nil
}
