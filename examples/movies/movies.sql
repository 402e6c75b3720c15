-- The films are made up.
CREATE TABLE IF NOT EXISTS movies (
  id           int PRIMARY KEY,
  title        varchar(100) NOT NULL,
  release_year year NOT NULL,
  genres       set('comedy', 'drama', 'mystery', 'science fiction')
);

REPLACE INTO movies VALUES
  (1, 'The Last Ferry to Nowhere', 1987, 'drama,mystery'),
  (2, 'Café des Étoiles',          2004, 'comedy,drama'),
  (3, 'Orbit of Paper',            2019, 'science fiction'),
  (4, '雨の灯台',                   1962, 'drama'),
  (5, 'Nobody''s Tuesday',         2023, NULL);
