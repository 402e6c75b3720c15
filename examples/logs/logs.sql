-- An application's log, for PostgreSQL. Each run adds 1,000 events, of which 250 are at level debug.

CREATE TABLE IF NOT EXISTS app_log_events (payload jsonb);

INSERT INTO app_log_events
SELECT jsonb_build_object(
    'at', now() + n * interval '1 millisecond',
    'level', (ARRAY['debug', 'info', 'info', 'error'])[n % 4 + 1],
    'message', 'request ' || n,
    'took_ms', n % 100,
    'context', jsonb_build_object('user', n % 17, 'path', '/orders/' || n))
FROM generate_series(1, 1000) AS n;
