# yaml-language-server: $schema=../../cmd/braid/pipeline.schema.json
# Orders and customers in SQL Server and products in PostgreSQL, joined into one
# MongoDB document per order. 'make demo' and 'docker compose up' both apply it.
name: orders

sources:
  crm:
    mssql: {url: "${BRAID_SECRET_CRM_URL}"}
  store:
    postgres: {url: "${BRAID_SECRET_STORE_URL}"}
    tables: [public.products]

views:
  orders_complete: |
    SELECT o.id AS orderid, c.username, c.name, c.surname, o.quantity, o.customerid,
           p.name AS productname, p.brand, p.price
    FROM crm.dbo.Orders o
    LEFT JOIN crm.dbo.Customers c ON c.id = o.customerid
    LEFT JOIN store.public.products p ON p.id = o.itemid

sinks:
  orders:
    from: orders_complete
    mongo: {url: "${BRAID_SECRET_MONGO_URL}", database: ordersdb, collection: orders}
