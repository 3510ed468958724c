connections:
  shop: sqlite:///shop.db
smtp:
  from: Reports <reports@example.org>
  outbox: outbox
