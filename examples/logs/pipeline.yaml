# yaml-language-server: $schema=../../cmd/braid/pipeline.schema.json
name: logs
sources:
  app:
    postgres: {url: "${BRAID_SECRET_STORE_URL}"}
    tables:
      # The table has no key, so it is read as a stream of its inserts.
      - {name: public.app_log_events, append_only: true}
views:
  events: |
    SELECT (payload->>'at')::timestamptz AS logged_at,
           upper(payload->>'level') AS level,
           payload->>'message' AS message,
           (payload->>'took_ms')::integer AS took_ms,
           payload->'context' AS context
    FROM app.public.app_log_events
    WHERE payload->>'level' IS DISTINCT FROM 'debug'
sinks:
  lines:
    from: events
    file: {path: logs/lines, roll_idle: 10s}
  archive:
    from: events
    file: {path: logs/archive, format: parquet, roll_size: 64MB, roll_age: 1h, roll_idle: 5m}
