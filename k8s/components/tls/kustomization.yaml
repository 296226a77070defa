# TLS from clients to the gateway, and mutual TLS from the gateway to the embedders.
# Reads the Secrets pagelens-gateway-tls and pagelens-embedder-tls, each with tls.crt, tls.key and ca.crt.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - {path: gateway.yaml, target: {kind: StatefulSet}}
  - {path: embedder.yaml, target: {kind: Deployment}}
