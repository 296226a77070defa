apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pagelens-gateway
spec:
  selector:
    matchLabels:
      pagelens-store: shared
  template:
    metadata:
      labels:
        pagelens-store: shared
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: pagelens-gateway
      containers:
        - name: gateway
          env:
            - name: PAGELENS_STORE
              valueFrom:
                configMapKeyRef: {name: pagelens-store, key: qdrant}
            - name: PAGELENS_BUCKET
              valueFrom:
                configMapKeyRef: {name: pagelens-store, key: bucket}
            - name: PAGELENS_BUCKET_ENDPOINT
              valueFrom:
                configMapKeyRef: {name: pagelens-store, key: bucket-endpoint, optional: true}
            - {name: NUMBA_CACHE_DIR, $patch: delete}
          # PAGELENS_STORE_API_KEY, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_DEFAULT_REGION.
          envFrom:
            - secretRef: {name: pagelens-store}
          # Readiness follows the store, and a restart would not bring that back.
          startupProbe:
            grpc: {service: liveness}
          readinessProbe:
            failureThreshold: 2
          # Qdrant does the scoring. The cores are for reading files, and the disk for uploads and copies in use.
          resources:
            requests: {cpu: "2", memory: 4Gi, ephemeral-storage: 10Gi}
            limits: {cpu: "4", memory: 8Gi}
          volumeMounts:
            - {mountPath: /data, $patch: delete}
