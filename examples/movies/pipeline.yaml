# yaml-language-server: $schema=../../cmd/braid/pipeline.schema.json
# Movies in MySQL, joined to a Kafka topic of ratings and averaged by title,
# into one MongoDB document per title.
name: movies

sources:
  cinema:
    mysql: {url: "${BRAID_SECRET_MYSQL_URL}"}
  events:
    kafka: {}
    tables:
      - {name: ratings, columns: {movie_id: integer, rating: numeric}}

views:
  movie_ratings: |
    SELECT m.title, round(avg(r.rating), 2) AS avg_rating, count(*) AS num_ratings
    FROM events.ratings r
    JOIN cinema.demo.movies m ON m.id = r.movie_id
    GROUP BY m.title

sinks:
  movie_ratings:
    from: movie_ratings
    mongo: {url: "${BRAID_SECRET_MONGO_URL}", database: moviesdb, collection: movie_ratings}
