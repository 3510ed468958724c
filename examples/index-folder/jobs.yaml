- name: index-document
  watch: {dir: documents, pattern: "*.txt", settle: 1s}
  python: indexing:read_document
  batch:
    size: 50
    max_wait: 2s
    parallel: 5
    flush:
      python: indexing:post_batch
      kwargs: {url: "{{ vars.index_url }}"}
      retry: 2
    report_to: index-report

- name: index-report
  shell: tockd rerun --batch "$TOCKD_BATCH" --state failed --rounds 3
