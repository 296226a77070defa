apiVersion: v1
kind: Namespace
metadata:
  name: pagelens
  labels:
    pod-security.kubernetes.io/enforce: restricted
