# After gpu or cpu: a Job fetches the model once, and embedders start from that volume with no way to the hub.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - prefetch.yaml
patches:
  - path: embedder.yaml
replacements:
  - source: {kind: Deployment, fieldPath: spec.template.spec.containers.0.image}
    targets:
      - select: {kind: Job}
        fieldPaths: [spec.template.spec.containers.0.image]
  - source: {kind: Deployment, fieldPath: spec.template.spec.containers.0.resources.limits.memory}
    targets:
      - select: {kind: Job}
        fieldPaths: [spec.template.spec.containers.0.resources.limits.memory]
