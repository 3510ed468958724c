name: load
sql: {db: shop, file: data.sql}
