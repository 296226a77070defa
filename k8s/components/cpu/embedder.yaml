apiVersion: apps/v1
kind: Deployment
metadata:
  name: pagelens-embedder
spec:
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      containers:
        - name: embedder
          env:
            - {name: PAGELENS_DEVICE, value: cpu}
          resources:
            requests: {cpu: "2", memory: 2Gi, ephemeral-storage: 2Gi}
            limits: {cpu: "2", memory: 4Gi}
