# For a Prometheus on the Compose network. See docs/guides/telemetry.md.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: selfrag
    static_configs:
      - targets:
          - gateway:9464
          - generation:9464
          - retrieval:9464
          - critique:9464
          - selection:9464
          - audit:9464
          - finetune:9464
