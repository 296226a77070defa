# Last of an overlay's components: the gateway becomes a Deployment on Qdrant and S3, with no volume.
# Reads the ConfigMap pagelens-store, and the Secret of the same name.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scaling.yaml
  - network.yaml
patches:
  # A gateway with a volume, left from another overlay, has an index of its own and must get no calls.
  - target: {kind: Service, name: pagelens-gateway}
    patch: |-
      - {op: add, path: /spec/selector/pagelens-store, value: shared}
  - {path: gateway.yaml, target: {kind: StatefulSet}}
  - target: {kind: StatefulSet}
    options: {allowKindChange: true}
    patch: |-
      - {op: test, path: /spec/template/spec/containers/0/args/4, value: --data=/data/pagelens}
      - {op: remove, path: /spec/template/spec/containers/0/args/4}
      - {op: remove, path: /spec/replicas}
      - {op: remove, path: /spec/serviceName}
      - {op: remove, path: /spec/podManagementPolicy}
      - {op: remove, path: /spec/volumeClaimTemplates}
      - {op: add, path: /spec/strategy, value: {rollingUpdate: {maxUnavailable: 0}}}
      - {op: replace, path: /kind, value: Deployment}
