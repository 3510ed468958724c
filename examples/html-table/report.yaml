name: low-stock
schedule: "0 7 * * 1-5"
steps:
  - name: table
    sql:
      db: shop
      query: select product, on_hand from stock where on_hand < reorder_at order by on_hand
      format: html
      css: report.css
  - name: send
    mail:
      to: purchasing@example.org
      subject: "{{ steps.table.rows }} products to reorder on {{ date }}"
      html_file: "{{ steps.table.file }}"
