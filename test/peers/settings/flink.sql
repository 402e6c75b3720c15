CREATE TABLE customers (id INT, name STRING, surname STRING, username STRING, PRIMARY KEY (id) NOT ENFORCED) WITH (
  'connector' = 'kafka', 'topic' = '${tables}customers', 'properties.bootstrap.servers' = '${brokers}',
  'properties.max.poll.records' = '5000', 'scan.startup.mode' = 'earliest-offset', 'format' = 'debezium-json');

CREATE TABLE products (id INT, name STRING, brand STRING, price DOUBLE, PRIMARY KEY (id) NOT ENFORCED) WITH (
  'connector' = 'kafka', 'topic' = '${tables}products', 'properties.bootstrap.servers' = '${brokers}',
  'properties.max.poll.records' = '5000', 'scan.startup.mode' = 'earliest-offset', 'format' = 'debezium-json');

CREATE TABLE orders (id INT, customerid INT, itemid INT, quantity INT, PRIMARY KEY (id) NOT ENFORCED) WITH (
  'connector' = 'kafka', 'topic' = '${tables}orders', 'properties.bootstrap.servers' = '${brokers}',
  'properties.max.poll.records' = '5000', 'scan.startup.mode' = 'earliest-offset', 'format' = 'debezium-json');

CREATE TABLE documents (
  _id INT, orderid INT, username STRING, name STRING, surname STRING, quantity INT, customerid INT,
  productname STRING, brand STRING, price DOUBLE, PRIMARY KEY (_id) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka', 'topic' = '${output}', 'properties.bootstrap.servers' = '${brokers}',
  'key.format' = 'json', 'value.format' = 'json', 'value.fields-include' = 'EXCEPT_KEY',
  'sink.buffer-flush.max-rows' = '${flush.rows}', 'sink.buffer-flush.interval' = '${flush.interval}',
  'properties.batch.size' = '262144', 'properties.linger.ms' = '${linger.ms}', 'properties.compression.type' = 'lz4');

INSERT INTO documents
SELECT o.id, o.id, c.username, c.name, c.surname, o.quantity, o.customerid, p.name, p.brand, p.price
FROM orders o
LEFT JOIN customers c ON c.id = o.customerid
LEFT JOIN products p ON p.id = o.itemid;
