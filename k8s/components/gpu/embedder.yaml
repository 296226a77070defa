apiVersion: apps/v1
kind: Deployment
metadata:
  name: pagelens-embedder
spec:
  # With no spare GPU, a new pod can start only once an old one has gone.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: embedder
          env:
            # Not auto: a pod that cannot see its GPU must fail, and not serve from the CPU.
            - {name: PAGELENS_DEVICE, value: cuda}
          resources:
            requests: {cpu: "3", memory: 12Gi, ephemeral-storage: 20Gi}
            limits: {cpu: "4", memory: 24Gi, nvidia.com/gpu: 1}
