apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: pagelens-gateway
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: pagelens-gateway}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pagelens-gateway
spec:
  maxUnavailable: 1
  # While the store is down no gateway is ready, and that is not to block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      pagelens-store: shared
