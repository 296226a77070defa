# As gpu, with no pods while there is no work.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pagelens
resources:
  - ../gpu
components:
  - ../../components/zero
