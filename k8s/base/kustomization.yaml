# A gateway and one pool. An overlay adds the pool's model and hardware.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - gateway.yaml
  - network.yaml
  - pool
