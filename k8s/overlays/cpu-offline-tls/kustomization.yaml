# As cpu, from a prefetched model and with TLS. Both components fit the GPU overlays too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pagelens
resources:
  - ../cpu
components:
  - ../../components/offline
  - ../../components/tls
