queues:
  warehouse: {limit: 2}
  media: {limit: 4}
  receipts: {rate: 100/s}
