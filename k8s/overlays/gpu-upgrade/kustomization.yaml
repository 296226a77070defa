# As gpu, with a second pool for another model. Each scales on its own backlog.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pagelens
resources:
  - ../gpu
  - next
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: StatefulSet
      metadata:
        name: pagelens-gateway
        namespace: pagelens
      spec:
        template:
          spec:
            containers:
              - name: gateway
                env:
                  - name: PAGELENS_EMBEDDER
                    value: pagelens-embedder:50052,pagelens-embedder-next:50052
