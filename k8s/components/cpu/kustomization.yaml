# Embedders with no GPU, sized for the text model.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: embedder.yaml
images:
  - {name: pagelens-embedder, newTag: 0.1.0-cpu}
