# yaml-language-server: $schema=../../cmd/braid/pipeline.schema.json
# Quotes in MongoDB, kept in a PostgreSQL table that Braid creates.
name: quotes

sources:
  shop:
    mongo: {url: "${BRAID_SECRET_MONGO_URL}"}
    tables:
      - name: quotesdb.quotes
        columns:
          _id: text
          quote_id: {path: quoteId, type: text}
          plan_price: {path: planPrice, type: numeric}
          created_at: {path: createdAt, type: bigint}
          updated_at: {path: updatedAt, type: bigint}

sinks:
  quotes:
    from: shop.quotesdb.quotes
    postgres: {url: "${BRAID_SECRET_STORE_URL}", table: from_mongo}
