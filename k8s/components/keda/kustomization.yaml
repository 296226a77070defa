# Scales a pool on its backlog, keeping one pod warm. Needs KEDA and Prometheus.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scaler.yaml
configurations:
  - references.yaml
replacements:
  # The pool's model goes between the query's second pair of quotes.
  - source: {kind: ConfigMap, name: pagelens-pool, fieldPath: data.model}
    targets:
      - select: {kind: ScaledObject}
        fieldPaths: [spec.triggers.0.metadata.query]
        options: {delimiter: '"', index: 3}
