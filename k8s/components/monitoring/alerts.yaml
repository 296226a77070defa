apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: pagelens
spec:
  groups:
    - name: pagelens
      rules:
        - alert: PagelensGatewayDown
          expr: absent(pagelens_disk_bytes{namespace="pagelens"})
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: The gateway is down, or is not scraped.
        # Long enough for a pool to start from zero.
        - alert: PagelensPoolDown
          expr: |
            sum by (namespace, model) (pagelens_backlog_inputs) > 0
            unless sum by (namespace, model) (pagelens_endpoints{state="healthy"}) > 0
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: Work waits for {{ $labels.model }}, and no embedder of it is healthy.
        - alert: PagelensCallsFailing
          expr: |
            sum by (namespace, method) (
              rate(pagelens_calls_total{method=~"Gateway.*", outcome=~"UNSPECIFIED|NO_EMBEDDER|NO_STORE|SETUP"}[5m])
            ) / sum by (namespace, method) (rate(pagelens_calls_total[5m])) > 0.05
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Over 5% of {{ $labels.method }} calls fail through no fault of the caller.
        # A series begins at its first failure, where increase() would see no rise.
        - alert: PagelensStorageFailing
          expr: |
            sum by (namespace) (
              increase(pagelens_calls_total{outcome="STORAGE"}[10m]) > 0
              or (pagelens_calls_total{outcome="STORAGE"} unless pagelens_calls_total offset 10m)
            )
          labels: {severity: critical}
          annotations:
            summary: The gateway's disk is full or failing, or its data is damaged.
        - alert: PagelensDiskFilling
          expr: min by (namespace) (pagelens_free_disk_bytes / pagelens_disk_bytes) < 0.15
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Under 15% of the gateway's volume is free.
        # A pool at zero is left out: the gateway still lists the pods that it last had.
        - alert: PagelensEmbedderFailing
          expr: |
            avg by (namespace, model, endpoint) (avg_over_time(pagelens_endpoint_healthy[10m])) < 0.5
            and on (namespace, model, endpoint) pagelens_endpoint_healthy
            and on (namespace) sum by (namespace) (pagelens_endpoints{state="healthy"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The embedder at {{ $labels.endpoint }} is out most of the time.
        - alert: PagelensRefusingWork
          expr: |
            sum by (namespace, method) (rate(pagelens_calls_total{method=~"Gateway.*", outcome="BUSY"}[5m]))
            / sum by (namespace, method) (rate(pagelens_calls_total[5m])) > 0.05
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Over 5% of {{ $labels.method }} calls are refused because a queue is full.
        - alert: PagelensSearchSlow
          expr: |
            histogram_quantile(
              0.99, sum by (namespace, le) (rate(pagelens_call_seconds_bucket{method="Gateway.Search"}[5m]))
            ) > 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: One search in a hundred takes over a second.
        # Long enough for the audit to deepen searches by itself.
        - alert: PagelensRecallLow
          expr: min by (namespace, collection) (pagelens_collection_recall) < 0.99
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Searches of {{ $labels.collection }} miss over 1% of what an exact search finds.
        - alert: PagelensSlowPath
          expr: max by (namespace, pod) (pagelens_embedder_fallback) == 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The model on {{ $labels.pod }} is not on its fastest path.
