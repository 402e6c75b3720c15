package mssql

import (
	"context"
	"database/sql"
	"time"

	"braid/pkg/bus"
	"braid/pkg/problem"
)

// job is what is known of the capture job's settings.
type job struct {
	// maxTrans is how many transactions one scan takes. A scan that took fewer reached the log's end.
	maxTrans int64
	// patience is how long the job may go without a scan before it counts as stopped.
	patience time.Duration
}

// job reads the settings if the login may. Otherwise only an empty scan is known to have reached the end.
func (s *source) job(ctx context.Context) job {
	j, seconds := job{maxTrans: 1}, 90
	_ = s.one(ctx, query(`
		SELECT maxtrans, pollinginterval FROM msdb.dbo.cdc_jobs
		WHERE database_id = DB_ID() AND job_type = 'capture' AND continuous = 1`), &j.maxTrans, &seconds)
	j.patience = time.Duration(3*seconds+15) * time.Second
	return j
}

// scan is a row of sys.dm_cdc_log_scan_sessions. Its times are the server's local time.
type scan struct {
	start, end           sql.NullTime
	transactions, errors int64
	done                 bool
}

// lastScan is the newest scan of the log; the zero scan if there has been none.
func (s *source) lastScan(ctx context.Context) (last scan, err error) {
	err = s.one(ctx, query(`
		SELECT TOP (1) start_time, end_time, ISNULL(tran_count, 0), ISNULL(error_count, 0), IIF(scan_phase = 'Done', 1, 0)
		FROM sys.dm_cdc_log_scan_sessions WHERE session_id > 0 ORDER BY session_id DESC`),
		&last.start, &last.end, &last.transactions, &last.errors, &last.done)
	return last, err
}

// progress is how far capture has come.
type progress struct {
	newest    lsn          // the last captured commit
	committed sql.NullTime // its time
	now       time.Time    // both in the server's local time
	zone      time.Duration
}

func (s *source) progress(ctx context.Context) (p progress, err error) {
	err = s.one(ctx, query(`
		SELECT m.start_lsn, m.tran_end_time, SYSDATETIMEOFFSET()
		FROM (VALUES (1)) one (n)
		LEFT JOIN (SELECT TOP (1) start_lsn, tran_end_time FROM cdc.lsn_time_mapping ORDER BY start_lsn DESC) m ON 1 = 1`),
		&p.newest, &p.committed, &p.now)
	_, offset := p.now.Zone()
	p.zone = time.Duration(offset) * time.Second
	p.now = p.now.UTC().Add(p.zone)
	return p, err
}

// clockSlack covers the rounding of the server's datetime values.
const clockSlack = 4 * time.Millisecond

// awaitCapture returns an LSN at or past every captured table's commits before the call.
func (s *source) awaitCapture(ctx context.Context) (lsn, error) {
	settings := s.job(ctx)
	begun, err := s.progress(ctx)
	if err != nil {
		return lsn{}, err
	}
	previous, err := s.lastScan(ctx)
	if err != nil {
		return lsn{}, err
	}
	for finished, watch := 0, s.watchJob(); ; {
		if err := watch.idle(ctx); err != nil {
			return lsn{}, err
		}
		last, err := s.lastScan(ctx)
		if err != nil {
			return lsn{}, err
		}
		p, err := s.progress(ctx)
		if err != nil {
			return lsn{}, err
		}
		// A time in the future is from before the clocks went back.
		since := func(t sql.NullTime) bool {
			return t.Time.After(begun.now.Add(clockSlack)) && t.Time.Before(p.now.Add(clockSlack))
		}
		if last.done && (!previous.done || !last.end.Time.Equal(previous.end.Time)) {
			finished++
		}
		previous = last
		// Empty scans share one start time. The first to finish may have been running already, but not the second.
		reachedEnd := last.done && last.errors == 0 && last.transactions < settings.maxTrans && (since(last.start) || finished > 1)
		// Commits are captured in order, so a later one vouches for a database that is never idle.
		if reachedEnd || since(p.committed) {
			return p.newest, nil
		}
	}
}

const (
	pollInterval     = 100 * time.Millisecond
	jobCheckInterval = 10 * time.Second
)

// jobWatch checks the capture job now and then, for one who waits on it.
type jobWatch struct {
	source  *source
	checked time.Time
}

func (s *source) watchJob() *jobWatch { return &jobWatch{s, time.Now()} }

// idle waits between two polls.
func (w *jobWatch) idle(ctx context.Context) error {
	if err := bus.Sleep(ctx, pollInterval); err != nil {
		return err
	}
	if time.Since(w.checked) < jobCheckInterval {
		return nil
	}
	w.checked = time.Now()
	return w.source.checkJob(ctx)
}

// checkJob returns a problem if the capture job is failing or has stopped.
// Nothing else shows that: reads succeed, and find no changes.
func (s *source) checkJob(ctx context.Context) error {
	last, err := s.lastScan(ctx)
	if err != nil {
		return err
	}
	if last.errors > 0 {
		return problem.New("mssql.capture_failing", "SQL Server's capture job fails, so no change reaches the change tables").
			WithFix("mend the cause that SELECT * FROM sys.dm_cdc_errors shows")
	}
	var enabled sql.NullTime
	var now time.Time
	if err := s.one(ctx, query(`SELECT MAX(create_date), GETDATE() FROM cdc.change_tables`), &enabled, &now); err != nil {
		return err
	}
	patience := s.job(ctx).patience
	if !enabled.Valid || last.start.Valid && (!last.done || now.Sub(last.end.Time) < patience) {
		return nil
	}
	// Without the right to see the Agent, a job that is new gets time for its first scan.
	agentStopped := false
	_ = s.one(ctx, query(`SELECT IIF(status = 4, 0, 1) FROM sys.dm_server_services WHERE servicename LIKE '%Agent%'`), &agentStopped)
	if !agentStopped && now.Sub(enabled.Time) < patience {
		return nil
	}
	return problem.New("mssql.capture_stopped", "SQL Server's capture job is not scanning the log, so no change reaches the change tables").
		WithFix("start SQL Server Agent (in a container, set MSSQL_AGENT_ENABLED=true), then run EXEC sys.sp_cdc_start_job;")
}
