# ColBERTv2 on CPUs, scaled by hand. It needs nothing else installed in the cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pagelens
resources:
  - ../../base
configMapGenerator:
  - name: pagelens-pool
    literals:
      - model=colbert-ir/colbertv2.0@c1e84128e85ef755c096a95bdb06b47793b13acf
components:
  - ../../components/cpu
