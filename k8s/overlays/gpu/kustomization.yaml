# ColQwen2.5 on GPUs, scaled by KEDA from one warm pod.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pagelens
resources:
  - ../../base
configMapGenerator:
  - name: pagelens-pool
    literals:
      - model=tsystems/colqwen2.5-3b-multilingual-v1.0
components:
  - ../../components/gpu
  - ../../components/keda
  - ../../components/monitoring
