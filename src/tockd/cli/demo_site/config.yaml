connections:
  warehouse: sqlite:///warehouse.db
smtp:
  from: reports@example.org
  outbox: ../outbox # files in a folder, in place of a mail server
