# Laid over docker-compose.yml, this swaps each image that would be pulled for a
# stand-in, and changes nothing else. engine.sh makes the images and sets the variables.
x-stand-in: &stand-in
  image: braid-stand-in/servers
  pull_policy: never
  volumes:
    # Conda's programs only run from the path that they were installed to.
    - ${STAND_IN_CACHE}:${STAND_IN_CACHE}:ro

x-bases: &bases
  build:
    args:
      BUILD_IMAGE: braid-stand-in/golang
      RUN_IMAGE: braid-stand-in/distroless

services:
  control: *bases
  capture-mssql: *bases
  capture-postgres: *bases
  joiner: *bases
  mongo-sink: *bases
  capture-mongo: *bases
  capture-mysql: *bases
  sql-sink: *bases
  file-sink: *bases
  braid: *bases
  apply: *bases
  secrets: *stand-in
  seed-mssql: *stand-in
  seed-postgres: *stand-in
  kafka: {<<: *stand-in, command: [kafka]}
  mssql: {<<: *stand-in, command: [mssql]}
  postgres: *stand-in
  mongo: *stand-in
  mysql: *stand-in
  jaeger: {<<: *stand-in, command: [jaeger]}
