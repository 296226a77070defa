apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: pagelens-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 40Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pagelens-prefetch
spec:
  backoffLimit: 2
  # A Job cannot be changed, so this one must be gone by the time another model is applied.
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pagelens-prefetch
        app.kubernetes.io/part-of: pagelens
        pagelens-downloads: "true"
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: prefetch
          image: pagelens-embedder
          command: [pagelens, embedder]
          # On a CPU, because the embedders that wait for this Job may hold every GPU.
          args: [--check, --device=cpu]
          env:
            - name: PAGELENS_MODEL
              valueFrom:
                configMapKeyRef: {name: pagelens-pool, key: model}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: pagelens-keys, key: hub-token, optional: true}
            - {name: HF_HOME, value: /models}
            - {name: XDG_CACHE_HOME, value: /tmp/cache}
          resources:
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: pagelens-models}
        - name: tmp
          emptyDir: {}
