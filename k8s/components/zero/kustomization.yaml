# After keda: an idle pool goes down to no pods, and work waits for one to start.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: ScaledObject}
    patch: |-
      - {op: replace, path: /spec/minReplicaCount, value: 0}
      - {op: add, path: /spec/pollingInterval, value: 10}
      - {op: add, path: /spec/cooldownPeriod, value: 1800}
      # Queries are answered between scrapes and show no backlog, so they keep the pool awake by their count.
      # The threshold is out of reach, which leaves the pool's size to the backlog.
      - op: add
        path: /spec/triggers/-
        value:
          type: prometheus
          metadata:
            serverAddress: ADDRESS
            query: sum(rate(pagelens_embedded_inputs_total{namespace="pagelens", model="MODEL"}[5m]))
            threshold: "1000000"
  - target: {kind: StatefulSet, name: pagelens-gateway}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: PAGELENS_WAKE_SECONDS, value: "900"}
replacements:
  - source: {kind: ConfigMap, name: pagelens-pool, fieldPath: data.model}
    targets:
      - select: {kind: ScaledObject}
        fieldPaths: [spec.triggers.1.metadata.query]
        options: {delimiter: '"', index: 3}
  - source: {kind: ScaledObject, fieldPath: spec.triggers.0.metadata.serverAddress}
    targets:
      - select: {kind: ScaledObject}
        fieldPaths: [spec.triggers.1.metadata.serverAddress]
