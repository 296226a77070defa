# As gpu, with two or more gateways that share Qdrant and a bucket.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pagelens
resources:
  - ../gpu
configMapGenerator:
  - name: pagelens-store
    literals:
      - qdrant=http://qdrant.qdrant.svc:6333
      - bucket=s3://BUCKET/pagelens
components:
  - ../../components/replicas
