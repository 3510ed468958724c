# The nightly work of a made-up shop. The demo fills in the hours, so that there is recent trouble at any time of day.
- name: load-orders
  description: Copies the day's orders from the web shop to the warehouse
  labels: {team: data}
  schedule: "0 $early * * *"
  queue: warehouse
  retry: {times: 1, delay: 2m}
  python: work:load_orders
  set: {succeeded: ["orders_loaded += 1"]}

- name: load-stock
  description: Reads stock levels from each depot
  labels: {team: data}
  schedule: "15 $early * * *"
  queue: warehouse
  python: work:step
  args: [Reading stock levels, 150]

- name: close-day
  description: Books the day's sales in the ledger
  labels: {team: finance}
  after: [load-orders, load-stock]
  params:
    currency: {choices: [EUR, SEK, USD], default: EUR, description: The currency of the totals}
    tolerance: {type: number, default: "0.5", description: The largest difference that passes}
    dry_run: {type: bool, default: "false", description: Check everything and book nothing}
  steps:
    - {name: check, python: "work:step", args: [Checking the loads, 40]}
    - {name: rates, needs: [check], python: "work:step", args: [Fetching exchange rates, 60]}
    - {name: totals, needs: [check], python: "work:step", args: [Adding up sales, 200]}
    - {name: post, needs: [rates, totals], python: "work:post_to_ledger"}
    - {name: archive, needs: [post], python: "work:step", args: [Archiving vouchers, 70]}

- name: match-payments
  description: Matches the bank's statement with open invoices
  labels: {team: finance}
  schedule: "5 $recent * * *"
  deadline: "$recent:45"
  wait_for: ["bank_file = arrived"]
  python: work:step
  args: [Matching payments, 320]

- name: pay-suppliers
  description: Sends the week's payments, once they are approved
  labels: {team: finance}
  params:
    limit: {type: int, description: The largest single payment}
    pay_on: {type: date, default: "2030-01-02"}
  steps:
    - {name: prepare, python: "work:step", args: [Preparing payments, 90]}
    - {name: sign_off, approve: "Send payments of up to {{ params.limit }} EUR?"}
    - {name: send, python: "work:step", args: [Sending payments, 30]}

- name: depot-reports
  description: One report for each depot
  labels: {team: stores}
  calendar: GB
  schedule: "30 7 * * 1,4"
  foreach: [{depot: North}, {depot: South}, {depot: East}, {depot: West}, {depot: Harbour}, {depot: Airport}]
  parallel: 3
  steps:
    - {name: report, python: "work:step", args: ["Reporting on {{ row.depot }}", 25]}

- name: month-end
  description: Closes the month's books
  labels: {team: finance}
  calendar: GB
  schedule: {business_day: -1, at: "18:00"}
  deadline: "20:00"
  python: work:step
  args: [Closing the month, 1500]

- name: back-up
  description: Copies the warehouse to cold storage
  schedule: "40 3,15 * * *"
  lock: storage
  python: work:step
  args: [Copying tables, 420]

- name: clean-up
  description: Deletes old exports
  schedule: "0 4 * * 0"
  python: work:step
  args: [Deleting old exports, 20]

- name: rebuild-search
  description: Indexes the whole catalogue again
  python: work:rebuild_search

- name: resize-photo
  description: Makes thumbnails of one product photo
  queue: media
  params:
    photo: {pattern: '[\w-]+\.jpg', description: The name of a .jpg file}
  batch: {size: 12, max_wait: 5m}
  python: work:resize_photo
