# Headless, so that its name resolves to every ready pod and the gateway shares out the work itself.
apiVersion: v1
kind: Service
metadata:
  name: pagelens-embedder
spec:
  clusterIP: None
  ports:
    - name: grpc
      port: 50052
      targetPort: grpc
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: pagelens-embedder
spec:
  # Not minAvailable, under which a pool of one would block a node's drain for ever.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pagelens-embedder
spec:
  # There is no `replicas`, so applying this again does not undo the autoscaler's choice.
  progressDeadlineSeconds: 2400
  template:
    metadata:
      labels:
        app.kubernetes.io/part-of: pagelens
        pagelens-downloads: "true"
    spec:
      automountServiceAccountToken: false
      # Service links are PAGELENS_* variables, and so are settings.
      enableServiceLinks: false
      # No preStop: a draining pod hands work back, and the gateway gives it to another.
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
        - name: embedder
          image: pagelens-embedder
          command: [pagelens, embedder]
          args:
            - --listen=0.0.0.0:50052
            - --health=0.0.0.0:8081
            - --http=0.0.0.0:9090
            - --drain-seconds=25
          env:
            - name: PAGELENS_MODEL
              valueFrom:
                configMapKeyRef: {name: pagelens-pool, key: model}
            - name: PAGELENS_API_KEY
              valueFrom:
                secretKeyRef: {name: pagelens-keys, key: embedder-accepts}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: pagelens-keys, key: hub-token, optional: true}
            - {name: HF_HOME, value: /models}
            - {name: XDG_CACHE_HOME, value: /cache}
            - {name: TORCHINDUCTOR_CACHE_DIR, value: /cache/inductor}
            - {name: TRITON_CACHE_DIR, value: /cache/triton}
            - {name: CUDA_CACHE_PATH, value: /cache/cuda}
          ports:
            - {name: grpc, containerPort: 50052}
            - {name: health, containerPort: 8081}
            - {name: metrics, containerPort: 9090}
          # 30 minutes to download, load, compile and prove the model.
          startupProbe:
            grpc: {port: 8081}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 900
          readinessProbe:
            grpc: {port: 8081}
            periodSeconds: 5
            timeoutSeconds: 5
          # It fails when the device does.
          livenessProbe:
            grpc: {port: 8081, service: liveness}
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: models
          emptyDir: {}
        - name: cache
          emptyDir: {}
        - name: tmp
          emptyDir: {}
