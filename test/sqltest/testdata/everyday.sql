-- Views as people write them, separated by blank lines. Each must match PostgreSQL,
-- or be refused at » with the reason that follows it.

-- A customer with her orders.
SELECT c.id, c.name,
       COALESCE(json_agg(json_build_object('id', o.id, 'total', o.total) ORDER BY o.id) FILTER (WHERE o.id IS NOT NULL), '[]') AS orders
FROM shop.customers c
LEFT JOIN shop.orders o ON o.customer_id = c.id /* may have none */
GROUP BY c.id; -- the key

select c.*, coalesce(jsonb_agg(to_jsonb(o) - 'customer_id' order by o.id) filter (where o.id is not null), '[]'::jsonb) orders
from shop.customers as c left outer join shop.orders as o on c.id = o.customer_id group by c.id

SELECT c.id, json_agg(o ORDER BY o.id) AS orders, json_agg(o.* ORDER BY o.id) AS again, array_agg(o.id ORDER BY o.id) AS ids
FROM shop.customers c LEFT JOIN shop.orders o ON o.customer_id = c.id GROUP BY c.id

SELECT c.id, COALESCE(json_agg(o ORDER BY o.id) FILTER (WHERE o IS NOT NULL), '[]'::json) AS whole,
       array_remove(array_agg(o.id ORDER BY o.id), NULL) AS ids,
       COALESCE(array_agg(DISTINCT o.status) FILTER (WHERE o.status IS NOT NULL), '{}') AS statuses,
       COALESCE(array_agg(o.id ORDER BY o.id) FILTER (WHERE o.total > 0), ARRAY[]::bigint[]) AS charged
FROM shop.customers c LEFT JOIN shop.orders o ON o.customer_id = c.id GROUP BY 1

SELECT c.id, c.name, count(o.id) AS orders, count(*) AS joined, COALESCE(SUM(o.total), 0) AS spent, ROUND(AVG(o.total), 2) AS mean, MAX(o.placed_at) AS latest
FROM shop.customers c LEFT JOIN shop.orders o ON o.customer_id = c.id AND o.status <> 'void'
GROUP BY c.id, c.name
ORDER BY spent DESC, c.name;

SELECT c.country, COUNT(DISTINCT c.id) customers, COUNT(o.id) orders, SUM(CASE WHEN o.status = 'paid' THEN o.total ELSE 0 END) paid,
       round(100.0 * count(*) FILTER (WHERE o.status = 'void') / NULLIF(count(o.id), 0), 1) AS void_share
FROM shop.customers c LEFT JOIN shop.orders o ON o.customer_id = c.id GROUP BY c.country ORDER BY 2 DESC NULLS LAST

SELECT c.name, o.id AS order_id, l.n, p.title, l.quantity * l.price AS amount
FROM shop.customers c LEFT JOIN shop.orders o ON o.customer_id = c.id LEFT JOIN shop.lines l ON l.order_id = o.id LEFT JOIN shop.products p ON p.sku = l.sku

SELECT c.id, sum(l.quantity * l.price) AS revenue, count(DISTINCT o.id) AS orders, string_agg(DISTINCT p.title, ', ' ORDER BY p.title) AS bought
FROM shop.customers c LEFT JOIN shop.orders o ON o.customer_id = c.id LEFT JOIN shop.lines l ON l.order_id = o.id LEFT JOIN shop.products p USING (sku)
GROUP BY c.id HAVING count(o.id) > 0 OR c.active

SELECT c.id, c.email FROM shop.customers c LEFT JOIN shop.orders o ON o.customer_id = c.id WHERE o.id IS NULL

SELECT c.id, count(o.id) FROM shop.customers c LEFT JOIN shop.orders o ON o.customer_id = c.id AND o.placed_at >= c.since GROUP BY c.id

SELECT c.id, jsonb_build_object('name', c.name, 'orders', COALESCE(jsonb_agg(jsonb_build_object('id', o.id, 'lines', COALESCE(l.items, '[]'::jsonb)) ORDER BY o.id) FILTER (WHERE o.id IS NOT NULL), '[]')) AS doc
FROM shop.customers c
LEFT JOIN shop.orders o ON o.customer_id = c.id
LEFT JOIN (SELECT order_id, jsonb_agg(jsonb_build_object('sku', sku, 'quantity', quantity) ORDER BY n) AS items FROM shop.lines GROUP BY order_id) l ON l.order_id = o.id
GROUP BY c.id

WITH line_docs AS (
	SELECT l.order_id, json_agg(json_build_object('title', p.title, 'n', l.n) ORDER BY l.n) AS lines
	FROM shop.lines l INNER JOIN shop.products p ON p.sku = l.sku GROUP BY l.order_id
), order_docs AS (
	SELECT o.customer_id, json_agg(json_build_object('id', o.id, 'lines', d.lines) ORDER BY o.placed_at DESC, o.id) AS orders
	FROM shop.orders o LEFT JOIN line_docs d ON d.order_id = o.id GROUP BY o.customer_id
)
SELECT c.id, COALESCE(d.orders, '[]') AS orders FROM shop.customers c LEFT JOIN order_docs d ON d.customer_id = c.id;

SELECT c.id, json_agg(json_build_object('id', o.id, 'lines', (SELECT json_agg(l.sku ORDER BY l.n) FROM shop.lines l WHERE l.order_id = o.id)) ORDER BY o.id) AS orders
FROM shop.customers c LEFT JOIN shop.orders o ON o.customer_id = c.id GROUP BY c.id

SELECT c.id, jsonb_agg(DISTINCT jsonb_build_object('status', o.status)) FILTER (WHERE o.status = 'paid') AS statuses, count(DISTINCT r.id) AS reports
FROM shop.customers c LEFT JOIN shop.orders o ON o.customer_id = c.id LEFT JOIN shop.customers r ON r.boss = c.id GROUP BY c.id

SELECT c.id, (SELECT array_to_json(array_agg(row_to_json(t))) FROM (SELECT id, total FROM shop.orders WHERE customer_id = c.id ORDER BY id) t) AS orders FROM shop.customers c

SELECT c.id, s.n, s.spent, last.id AS last_order
FROM shop.customers c
CROSS JOIN LATERAL (SELECT count(*) n, sum(total) spent FROM shop.orders WHERE customer_id = c.id) s
LEFT JOIN LATERAL (SELECT * FROM shop.orders o WHERE o.customer_id = c.id ORDER BY placed_at DESC, id LIMIT 1) last ON TRUE

SELECT o.id, o.total / NULLIF((SELECT sum(total) FROM shop.orders x WHERE x.customer_id = o.customer_id), 0) AS share FROM shop.orders o

SELECT id, name FROM shop.customers c WHERE EXISTS (SELECT 1 FROM shop.orders WHERE customer_id = c.id AND total > 10) OR id NOT IN (SELECT boss FROM shop.customers WHERE boss IS NOT NULL)

SELECT id FROM shop.orders WHERE total >= (SELECT avg(total) FROM shop.orders)

SELECT date_trunc('month', placed_at) AS month, status, count(*), sum(total) FROM shop.orders GROUP BY 1, 2 ORDER BY 1, 2

SELECT to_char(placed_at, 'YYYY-MM') AS month, placed_at::date AS day, EXTRACT(YEAR FROM placed_at)::int AS year, count(*) AS n FROM shop.orders GROUP BY month, day, year

SELECT DATE(placed_at AT TIME ZONE 'America/New_York') AS day, min(total), bool_or(status = 'paid') FROM shop.orders GROUP BY DATE(placed_at AT TIME ZONE 'America/New_York')

SELECT id, to_char(placed_at, 'YYYY-MM-DD"T"HH24:MI:SS"Z"') AS iso, to_char(placed_at, 'FMDay, DD Mon YYYY HH12:MI am') AS spoken, extract(epoch FROM placed_at) AS epoch,
       extract(dow FROM placed_at) AS dow, date_part('hour', placed_at) AS hour, placed_at + INTERVAL '30 days' AS due, placed_at + interval '1' day AS tomorrow,
       placed_at + id * interval '1 hour' AS later
FROM shop.orders WHERE placed_at >= '2024-01-01' AND placed_at < DATE '2025-01-01'

SELECT o.id, o.placed_at::date - c.since AS days, age(o.placed_at, c.since) AS age, c.since + 7 AS week, date_trunc('week', c.since)::date AS monday FROM shop.orders o, shop.customers c WHERE c.id = o.customer_id

SELECT CASE WHEN total >= 100 THEN 'large' WHEN total > 0 THEN 'small' ELSE 'free' END AS size, count(1) AS n FROM shop.orders GROUP BY size

SELECT id, round(total * 1.2, 2) AS gross, (total * 100)::int AS cents, ceil(total) AS up, floor(total / 10) * 10 AS band, id / 2 AS half, id % 2 = 0 AS even,
       GREATEST(total - 20, 0) AS excess, CAST(total AS float) AS inexact, total::numeric(6,1) AS short, round(total) AS whole FROM shop.orders

SELECT id, concat(name, ' <', email, '>') AS a, concat_ws(', ', name, country, boss) AS b, 'C-' || lpad(id::text, 5, '0') AS c, name || ' #' || id AS d,
       initcap(trim(name)) AS e, split_part(email, '@', 2) AS f, split_part(name, ' ', -1) AS g, upper(left(name, 1)) AS h, substring(name FROM 2 FOR 3) AS i,
       btrim(name) AS j, trim(BOTH 'B' FROM name) AS k, position('@' IN email) AS l, NULLIF(trim(email), 'none') AS m, md5(lower(email)) AS n FROM shop.customers

SELECT id, format('%s (%s) 100%%', name, boss) AS label FROM shop.customers

SELECT sku, regexp_replace(lower(title), '[^a-z0-9]+', '-', 'g') AS slug, title ~* '^red' AS red, title LIKE '%\%' AS percent, sku NOT ILIKE 'a%' AS other FROM shop.products

SELECT id, substring(email FROM '@(.*)$') AS domain, substring(email FROM '[a-z]+') AS word, (regexp_match(email, '^([^@]+)@(.+)$'))[1] AS local, regexp_match(email, 'a.') AS pair,
       regexp_like(email, '^bo', 'i') AS bo, regexp_substr(email, '\w+') AS first, regexp_split_to_array(trim(name), '\s+') AS words FROM shop.customers

SELECT id, profile->>'tier' AS tier, (profile->>'age')::int AS age, profile->'address'->>'city' AS city, profile #>> '{address,zip}' AS zip, profile ? 'pets' AS pets,
       jsonb_array_length(profile->'pets') AS n, profile || jsonb_build_object('id', id) AS merged FROM shop.customers WHERE profile @> '{"tier": "gold"}' OR profile->>'tier' IN ('basic')

SELECT id, jsonb_strip_nulls(jsonb_build_object('name', name, 'boss', boss, 'profile', profile)) AS doc, profile - 'tier' AS rest FROM shop.customers

SELECT c.id, COALESCE(jsonb_object_agg(o.id, o.status) FILTER (WHERE o.id IS NOT NULL), '{}') AS statuses FROM shop.customers c LEFT JOIN shop.orders o ON o.customer_id = c.id GROUP BY c.id

SELECT o.id, CASE WHEN c.id IS NULL THEN NULL ELSE json_build_object('id', c.id, 'name', c.name) END AS customer, to_jsonb(c) AS whole FROM shop.orders o LEFT JOIN shop.customers c ON c.id = o.customer_id

SELECT id, 'vip' = ANY(tags) AS vip, tags && ARRAY['new'] AS fresh, tags[1] AS first, array_to_string(tags, ',') AS flat, coalesce(array_length(tags, 1), 0) AS n,
       tags || ARRAY['all'] AS more, array_append(tags, email) AS appended
FROM shop.customers WHERE country = ANY (ARRAY['GB', 'FR']) OR id = ANY('{1,2}')

SELECT id FROM shop.orders WHERE status IS DISTINCT FROM 'void' AND status = ANY (ARRAY['paid'::character varying, 'open'::character varying]::text[]) AND total BETWEEN 0 AND 500

SELECT c.name, (array_agg(o.status ORDER BY o.placed_at DESC, o.id))[1] AS latest FROM shop.customers c JOIN shop.orders o ON o.customer_id = c.id GROUP BY c.id

SELECT e.name AS "Employee", m.name AS "Manager" FROM shop.customers e LEFT JOIN shop.customers m ON m.id = e.boss WHERE e.active IS NOT FALSE

SELECT l.*, p.title, m.name AS maker, round(p.weight::numeric * l.quantity, 1) AS weight FROM shop.lines l JOIN shop.products p ON l.sku = p.sku LEFT JOIN shop.makers m ON m.id = p.maker

SELECT m.id, count(p.sku) AS products FROM shop.makers m LEFT JOIN shop.products p ON p.maker = m.id WHERE m.id <> '00000000-0000-0000-0000-000000000009' GROUP BY m.id

SELECT o.id, c.name, m.name AS maker FROM shop.orders o LEFT JOIN shop.customers c ON c.id = o.coupon LEFT JOIN shop.makers m ON m.code = o.customer_id::text

SELECT o.id, c.name FROM shop.orders o RIGHT JOIN shop.customers c ON c.id = o.customer_id

SELECT * FROM shop.lines RIGHT OUTER JOIN shop.products USING (sku)

SELECT c.id, l.sku FROM shop.customers c LEFT JOIN (SELECT o.customer_id, sku FROM shop.orders o JOIN shop.lines l ON l.order_id = o.id) l ON l.customer_id = c.id

SELECT to_jsonb(c) - 'profile' || jsonb_build_object('name', upper(name), 'orders', (SELECT jsonb_agg(o ORDER BY o.id) FROM shop.orders o WHERE o.customer_id = c.id)) AS doc FROM shop.customers c

SELECT DISTINCT c.country, o.status FROM shop.customers c LEFT JOIN shop.orders o ON o.customer_id = c.id ORDER BY c.country

SELECT count(*), count(DISTINCT customer_id) AS buyers, coalesce(sum(total), 0)::numeric(12,2) AS revenue, max(placed_at) - min(placed_at) AS span FROM shop.orders

SELECT a.id, b.id AS other FROM shop.customers a JOIN shop.customers b ON lower(a.email) = lower(b.email) AND a.id < b.id

SELECT id FROM shop.orders WHERE (customer_id, status) IN ((1, 'paid'), (2, 'open')) OR (id, customer_id) = (3, 3)

SELECT c.id, l.sku FROM shop.lines l JOIN shop.orders o ON l.order_id = o.id
RIGHT JOIN »shop.customers c ON o.customer_id = c.id -- refused: optional side

SELECT placed_at + make_interval(»days => 1) FROM shop.orders -- refused: named argument

SELECT id FROM shop.customers
»UNION ALL SELECT id FROM shop.orders -- refused: UNION

SELECT id FROM shop.orders
WHERE placed_at > »now() - interval '7 days' -- refused: changes while the rows do not

SELECT id, »CURRENT_DATE - since AS days FROM shop.customers -- refused: changes while the rows do not

SELECT id FROM shop.customers
WHERE since < 'today'»::date -- refused: today

SELECT id, »row_number() OVER (PARTITION BY customer_id ORDER BY placed_at) FROM shop.orders -- refused: window function

SELECT DISTINCT ON (»customer_id) * FROM shop.orders ORDER BY customer_id, placed_at DESC -- refused: DISTINCT ON

SELECT id FROM shop.orders
ORDER BY total DESC LIMIT »10 -- refused: LIMIT

SELECT c.id FROM shop.customers c
FULL JOIN »shop.orders o ON o.customer_id = c.id -- refused: FULL join

SELECT c.id FROM shop.customers c
JOIN »shop.orders o ON o.status = ANY(c.tags) -- refused: not joined by an equality

SELECT id, »unnest(tags) AS tag FROM shop.customers -- refused: unnest

SELECT id, »to_char(total, 'FM999.00') FROM shop.orders -- refused: to_char of numeric

SELECT »percentile_cont(0.5) WITHIN GROUP (ORDER BY total) FROM shop.orders -- refused: WITHIN GROUP

SELECT c.id, »o.status, count(*)
FROM shop.customers c LEFT JOIN shop.orders o ON o.customer_id = c.id GROUP BY c.id -- refused: must appear in GROUP BY
