global:
  scrape_interval: ${{ scrape_interval | json }}
alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
scrape_configs:
  - job_name: node
    static_configs:
      - targets: ["127.0.0.1:9100"]
  - job_name: db
    static_configs:
      - targets: ["127.0.0.1:9104"]
