# A file that comes after midnight, but before 06:00, still belongs to the day before.
name: receive
calendar: SE
day_starts: "06:00"
watch: {dir: ../incoming, pattern: "*.csv", settle: 1s}
deadline: "20:00"
shell: |
  mkdir -p "../days/$TOCKD_DATE"
  cp "$TOCKD_FILE" "../days/$TOCKD_DATE/feed.csv"
---
name: load-orders
after: receive
exec: [sh, ../load.sh, orders]
---
name: load-payments
after: receive
exec: [sh, ../load.sh, payments]
---
name: load-refunds
after: receive
exec: [sh, ../load.sh, refunds]
---
name: reconcile
calendar: SE
day_starts: "06:00"
after: [load-orders, load-payments, load-refunds]
deadline: "02:00"
steps:
  - name: compare
    shell: |
      cd "../days/$TOCKD_DATE"
      test "$(cat orders)" -eq "$(( $(cat payments) + $(cat refunds) ))"
      echo balanced > reconciled
  - name: close_month
    when: date.is_last_business_day
    shell: echo closed > "../days/$TOCKD_DATE/month-closed"
