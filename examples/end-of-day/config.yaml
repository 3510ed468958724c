timezone: Europe/Stockholm
smtp:
  from: Batch <batch@example.org>
  outbox: outbox
hooks:
  - {on: [failed, late], mail: ops@example.org}
