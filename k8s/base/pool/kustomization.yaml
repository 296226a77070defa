# The embedders of one model. A further pool is this with a name suffix and another instance label.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - embedder.yaml
labels:
  - pairs:
      app.kubernetes.io/name: pagelens-embedder
      app.kubernetes.io/instance: main
    includeSelectors: true
