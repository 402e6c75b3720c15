-- Products, for PostgreSQL. Safe to run again.

CREATE TABLE IF NOT EXISTS products (
    id    integer PRIMARY KEY,
    name  text NOT NULL,
    brand text NOT NULL,
    price numeric(10, 2) NOT NULL
);

INSERT INTO products (id, name, brand, price)
SELECT * FROM (VALUES
    (1, 'White chalk, box of 12', 'Slate & Co', 4.20),
    (2, 'Squared notebook', 'Margin', 6.50),
    (3, 'Brass slide rule', 'Logarithm Works', 48.00),
    (4, 'Espresso beans, 1 kg', 'Theorem Roasters', 21.90),
    (5, 'Blackboard, 2 m', 'Slate & Co', 189.00),
    (6, 'Punched cards, pack of 500', 'Loom', 11.75)
) AS sample
WHERE NOT EXISTS (SELECT FROM products);
