# Loads a week of (made-up) sales, then mails each area a summary and a workbook.
name: sales-reports
schedule: "30 6 * * 1-5"
steps:
  - name: check_input
    shell: echo "$(tail -n +2 sales.csv | wc -l) sales to load"

  - name: create_tables
    sql: {db: warehouse, file: tables.sql}

  - name: load
    python: load:csv_files
    args: [sales, recipients]

  - name: each_area
    foreach: {db: warehouse, query: "select email, area from recipients", expect: 1+}
    parallel: 3
    steps:
      - name: summary
        sql:
          db: warehouse
          query: |
            select product, sum(units) as units, sum(units * price) as revenue
            from sales where area = :area group by product order by revenue desc
          format: html
          options: {title: "Sales in {{ row.area }}"}

      - name: workbook
        sql:
          db: warehouse
          query: select day, product, units, price from sales where area = :area order by day
          to: "reports/{{ row.area }}.xlsx"

      - name: send
        mail:
          to: "{{ row.email }}"
          subject: "Sales in {{ row.area }}: {{ steps.workbook.rows }} lines"
          html_file: "{{ steps.summary.file }}"
          attach: ["{{ steps.workbook.file }}"]
