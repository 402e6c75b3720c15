package capture

import (
	"context"
	"log/slog"

	"braid/pkg/api"
	"braid/pkg/spec"
	"braid/pkg/stage"
	"braid/pkg/telemetry"
)

// mostAsked bounds the connections that one scrape has open.
const mostAsked = 16

var retainedBytes = &telemetry.Metric{Name: "braid_retained_log_bytes", Help: "Log that the database keeps for a source, even while that is paused or stopped."}

// retention reports the log that each source holds, from one replica: its
// owner, or the first that is listed while its pipeline does not run.
type retention struct {
	*engine
	host *stage.Host
}

func (r retention) read(ctx context.Context, report telemetry.Report) {
	units := map[[2]string]*api.UnitStatus{}
	for _, s := range r.host.Statuses(ctx, "") {
		units[[2]string{s.Pipeline, s.Unit}] = s
	}
	members := r.service.Catalog.Members(r.service.Name)
	first := len(members) > 0 && members[0].Address == r.service.Address
	var unread []unreadSource
	for _, d := range r.service.Catalog.Pipelines() {
		for _, source := range d.Sources {
			unit := source.Unit()
			status, labels := units[[2]string{d.Name, unit.Name}], stage.Labels(d.Name, unit.Name)
			switch state := status.GetState(); {
			case unit.Service != r.service.Name, state == api.UnitState_UNIT_STATE_STANDBY, status == nil && !first:
			case state == api.UnitState_UNIT_STATE_RUNNING:
				report(retainedBytes, status.RetainedBytes, labels)
			default:
				unread = append(unread, unreadSource{pipeline: &d.Pipeline, source: source, labels: labels})
			}
		}
	}
	r.ask(ctx, unread, report)
}

// unreadSource may have no reader. Its log then grows fastest, and only the database knows by how much.
type unreadSource struct {
	pipeline *spec.Pipeline
	source   spec.Source
	labels   telemetry.Labels
	bytes    int64
	err      error
}

// ask reports what the databases answer before ctx ends.
func (r retention) ask(ctx context.Context, sources []unreadSource, report telemetry.Report) {
	answers, turns := make(chan unreadSource, len(sources)), make(chan struct{}, mostAsked)
	for _, u := range sources {
		go func() {
			turns <- struct{}{}
			u.err = r.with(ctx, u.pipeline, u.source, func(db Source) (err error) {
				u.bytes, err = r.driver.Retained(ctx, db)
				return err
			})
			if u.err != nil {
				slog.Warn("cannot ask how much log is kept", "pipeline", u.pipeline.Name, "unit", u.source.Unit().Name, "error", u.err)
			}
			<-turns
			answers <- u
		}()
	}
	for range sources {
		select {
		case u := <-answers:
			if u.err == nil {
				report(retainedBytes, u.bytes, u.labels)
			}
		case <-ctx.Done():
			return
		}
	}
}
