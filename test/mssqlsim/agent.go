package mssqlsim

import (
	"context"
	"time"
)

const (
	agentTick     = 10 * time.Millisecond
	idleMarkEvery = 5 * time.Minute
	keptScans     = 32
)

// jobSettings are a row of msdb.dbo.cdc_jobs. The capture job reads them when it starts.
type jobSettings struct {
	maxTrans, maxScans int64
	pause              time.Duration
	retention          int64 // minutes
}

// job is the state of a database's capture and cleanup jobs.
type job struct {
	created, running bool
	stored, active   jobSettings
	log              []commit
	scans            []scanSession
	failures         []record // sys.dm_cdc_errors

	nextScan, lastMark, nextCleanup time.Time
}

// scanSession is a row of sys.dm_cdc_log_scan_sessions.
type scanSession struct {
	id                                    int64
	start, end                            time.Time
	transactions, commands, empty, errors int64
	last                                  lsn
}

func newJob(pause time.Duration) job {
	s := jobSettings{maxTrans: 500, maxScans: 10, pause: pause, retention: 4320}
	now := time.Now()
	return job{stored: s, active: s, lastMark: now, nextCleanup: cleanupAfter(now)}
}

// cleanupAfter is the next 02:00.
func cleanupAfter(t time.Time) time.Time {
	return t.Add(-2 * time.Hour).Truncate(24 * time.Hour).Add(26 * time.Hour)
}

// runAgent is SQL Server Agent.
func (s *Server) runAgent(ctx context.Context) {
	tick := time.NewTicker(agentTick)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-tick.C:
			s.mu.Lock()
			for _, db := range s.databases {
				db.runJobs(now)
			}
			s.mu.Unlock()
		}
	}
}

func (db *database) runJobs(now time.Time) {
	c := db.cdc
	if c == nil {
		return
	}
	if c.running && now.After(c.nextScan) {
		if len(c.log) == 0 && now.Sub(c.lastMark) > idleMarkEvery {
			c.log = append(c.log, commit{at: db.nextLSN(), began: serverNow(), ended: serverNow()})
		}
		c.scanCycle(c.active)
		c.nextScan = time.Now().Add(c.active.pause)
	}
	if now.After(c.nextCleanup) {
		c.expire()
		c.nextCleanup = cleanupAfter(now)
	}
}

func (c *capture) scanCycle(s jobSettings) {
	for range s.maxScans {
		if c.scan(s.maxTrans) < s.maxTrans {
			return
		}
	}
}

// scan reads up to maxTrans commits from the log, and returns how many.
func (c *capture) scan(maxTrans int64) int64 {
	s := scanSession{id: 1, start: serverNow()}
	if len(c.scans) > 0 {
		s.id = c.scans[len(c.scans)-1].id + 1
	}
	for len(c.log) > 0 && s.transactions < maxTrans {
		tx := c.log[0]
		if err := catch(func() { c.harvest(tx) }); err != nil {
			s.errors = 1
			c.failures = []record{{s.id, serverNow(), int64(err.number), err.message}}
			break
		}
		c.log[0], c.log = commit{}, c.log[1:]
		s.transactions, s.commands, s.last, c.lastMark = s.transactions+1, s.commands+int64(len(tx.changes)), max(s.last, tx.at), time.Now()
	}
	s.end, s.empty = serverNow(), bit(s.transactions == 0 && s.errors == 0)
	if last := len(c.scans) - 1; last >= 0 && s.empty > 0 && c.scans[last].empty > 0 {
		// Consecutive empty scans share a session.
		c.scans[last].end = s.end
		c.scans[last].empty++
	} else {
		c.scans = append(c.scans[max(len(c.scans)-keptScans+1, 0):], s)
	}
	return s.transactions
}

// expire is the cleanup job. Retention counts back from the newest captured commit.
func (c *capture) expire() {
	rows := c.mapping.records(nil)
	for _, r := range rows {
		if rows[len(rows)-1][3].(time.Time).Sub(r[3].(time.Time)) <= time.Duration(c.stored.retention)*time.Minute {
			c.cleanUp(r[1].([]byte), c.instances...)
			return
		}
	}
}

// jobOf finds the jobs that a procedure addresses, and whether it means the cleanup job.
func (se *session) jobOf(a arguments) (c *capture, cleanup bool) {
	c, kind := se.ownedCapture(), fold(a.text("@job_type"))
	if kind != "" && kind != "capture" && kind != "cleanup" {
		panic(newError(22992, "The specified @job_type, %s, is not supported. The value specified for @job_type must be N'capture' or N'cleanup'.", kind))
	}
	if !c.created {
		panic(newError(22993, "The Change Data Capture job table containing job information for database '%s' cannot be found in the msdb system database.", se.db.name))
	}
	return c, kind == "cleanup"
}

func (se *session) startJob(a arguments) {
	switch c, cleanup := se.jobOf(a); {
	case cleanup:
		c.expire()
	case c.running:
		panic(newError(22022, "SQLServerAgent Error: Request to run job cdc.%s_capture refused because the job is already running.", se.db.name))
	default:
		c.running, c.active, c.nextScan = true, c.stored, time.Time{}
	}
}

func (se *session) stopJob(a arguments) {
	c, cleanup := se.jobOf(a)
	if cleanup || !c.running {
		panic(newError(22022, "SQLServerAgent Error: Request to stop the job refused because the job is not currently running."))
	}
	c.running = false
}

// with returns the settings after a procedure's arguments.
func (s jobSettings) with(a arguments) jobSettings {
	for name, setting := range map[string]*int64{"@maxtrans": &s.maxTrans, "@maxscans": &s.maxScans, "@retention": &s.retention} {
		if v, ok := a.get(name, tBigint).(int64); ok {
			if *setting = v; v <= 0 {
				panic(newError(22991, "The value specified for the parameter %s must be greater than 0.", name))
			}
		}
	}
	if seconds, ok := a.get("@pollinginterval", tInt).(int64); ok {
		s.pause = time.Duration(seconds) * time.Second
	}
	return s
}

func (se *session) changeJob(a arguments) {
	refuseIf(a.get("@continuous", tBit) == int64(0), "@continuous = 0")
	c, _ := se.jobOf(a)
	c.stored = c.stored.with(a)
}

func (se *session) scanByHand(a arguments) {
	c := se.ownedCapture()
	if c.running {
		panic(newError(22903, "Another connection is already running 'sp_replcmds' for Change Data Capture in the current database."))
	}
	c.scanCycle(newJob(0).stored.with(a))
}
