apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: pagelens-embedder
spec:
  scaleTargetRef:
    name: pagelens-embedder
  minReplicaCount: 1
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      # A pod takes minutes to start. So add few at a time, and be slow to give one up.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 30
          policies:
            - {type: Pods, value: 2, periodSeconds: 120}
        scaleDown:
          stabilizationWindowSeconds: 600
          policies:
            - {type: Pods, value: 1, periodSeconds: 60}
  triggers:
    # Pods pull their work, so it waits in the gateway and their own queues say nothing.
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: sum(avg_over_time(pagelens_backlog_inputs{namespace="pagelens", model="MODEL"}[1m]))
        # Inputs for each pod.
        threshold: "100"
