apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: pagelens-embedder
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: pagelens-embedder}
  minReplicas: 1
  maxReplicas: 8
  metrics:
    - type: External
      external:
        # No selector on the model: a hub name is not a valid Kubernetes label value.
        metric: {name: pagelens_backlog_inputs}
        target: {type: AverageValue, averageValue: "100"}
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 30
      policies:
        - {type: Pods, value: 2, periodSeconds: 120}
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 60}
