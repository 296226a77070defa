apiVersion: v1
kind: Service
metadata:
  name: pagelens-gateway
spec:
  selector:
    app.kubernetes.io/name: pagelens-gateway
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pagelens-gateway
spec:
  # A data folder has one writer. A second replica would be a second, separate index.
  replicas: 1
  # Otherwise a pod that a bad release keeps from starting is not replaced, even by the release that mends it.
  podManagementPolicy: Parallel
  serviceName: pagelens-gateway
  selector:
    matchLabels:
      app.kubernetes.io/name: pagelens-gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pagelens-gateway
        app.kubernetes.io/part-of: pagelens
    spec:
      automountServiceAccountToken: false
      # Service links are PAGELENS_* variables, and so are settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: gateway
          image: pagelens-gateway:0.1.0
          command: [pagelens, gateway]
          args:
            - --listen=0.0.0.0:50051
            - --health=0.0.0.0:8081
            - --http=0.0.0.0:8080
            # A port of its own, since Prometheus has no key, and clients are not to see every collection's name.
            - --metrics=0.0.0.0:9090
            - --data=/data/pagelens
            - --drain-seconds=25
          env:
            - name: PAGELENS_EMBEDDER
              value: pagelens-embedder:50052
            - name: PAGELENS_MODEL
              valueFrom:
                configMapKeyRef: {name: pagelens-pool, key: model}
            - name: PAGELENS_API_KEY
              valueFrom:
                secretKeyRef: {name: pagelens-keys, key: gateway-accepts}
            - name: PAGELENS_EMBEDDER_API_KEY
              valueFrom:
                secretKeyRef: {name: pagelens-keys, key: gateway-sends}
            # On the volume, so that a restart does not compile the kernel again.
            - name: NUMBA_CACHE_DIR
              value: /data/numba
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: health, containerPort: 8081}
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          startupProbe:
            grpc: {port: 8081}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 300
          # Slow to fail: there is no other replica for the traffic to go to.
          readinessProbe:
            grpc: {port: 8081}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 6
          livenessProbe:
            grpc: {port: 8081, service: liveness}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # 100,000 pages are 10 GB of vectors, searched from the page cache, which counts against the limit.
          # The CPU limit sets the number of threads and of document readers.
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {cpu: "4", memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            # 10 GB of vectors, as much again for compaction, and 300 KB a page for the files and their text.
            storage: 50Gi
