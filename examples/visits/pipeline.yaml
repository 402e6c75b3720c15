# yaml-language-server: $schema=../../cmd/braid/pipeline.schema.json
name: visits
sources:
  web:
    kafka: {}
    tables:
      - name: message
        columns:
          userid: smallint
          time: text
          _time: timestamp(3)
          ip: text
          request: text
          status: text
          bytes: integer
          referrer: text
          agent: text
sinks:
  visits:
    from: web.message
    starrocks: {url: "${BRAID_SECRET_STARROCKS_URL}", table: visits}
