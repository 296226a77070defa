apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: pagelens
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [pagelens-gateway, pagelens-embedder]}
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      # The operator has an `endpoint` label of its own, which would displace the gateway's.
      honorLabels: true
