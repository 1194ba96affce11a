# A nightly feed: each shop drops a file of orders in inbox/, and each order reaches shop.db once.
sources:
  inbox:
    type: csv
    extract: {table: inbox/*.csv, incremental: files, union_columns: true}
destinations:
  orders:
    type: sqlite
    connection: {path: shop.db}
    load: {table: orders, mode: append, evolve: true}
pipeline:
  name: nightly
  from: inbox
  to: orders
  rejects: {table: rejects.csv, max: 50%}
steps:
  - cast: {mapping: {id: int, day: date, kegs: int, price: "decimal(8,2)"}}
  - check: {not_null: [id], min: {kegs: 1}}
  - calculate: {column: total, expr: kegs * price}
