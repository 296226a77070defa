# The second pool.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pagelens
nameSuffix: -next
resources:
  - ../../../base/pool
labels:
  - pairs:
      app.kubernetes.io/instance: next
    includeSelectors: true
configMapGenerator:
  - name: pagelens-pool
    literals:
      - model=vidore/colqwen2.5-v0.2
components:
  - ../../../components/gpu
  - ../../../components/keda
