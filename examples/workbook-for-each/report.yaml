name: regional-orders
schedule: "0 7 * * 1"
foreach: {db: shop, query: "select name, email, region from recipients", expect: 1+}
parallel: 4
steps:
  - name: orders
    sql: {db: shop, file: orders.sql, format: xlsx}
  - name: send
    mail:
      to: "{{ row.name }} <{{ row.email }}>"
      subject: "Orders: {{ row.region }}"
      text: The workbook is attached.
      attach: ["{{ steps.orders.file }}"]
