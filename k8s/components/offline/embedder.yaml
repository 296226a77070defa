apiVersion: apps/v1
kind: Deployment
metadata:
  name: pagelens-embedder
spec:
  template:
    metadata:
      labels:
        pagelens-downloads: null
    spec:
      containers:
        - name: embedder
          env:
            - {name: HF_HUB_OFFLINE, value: "1"}
            - {name: HF_TOKEN, $patch: delete}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
      volumes:
        - name: models
          emptyDir: null
          persistentVolumeClaim: {claimName: pagelens-models}
