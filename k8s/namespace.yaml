# In no overlay, or `kubectl delete -k` would take the gateway's volume and the keys with it.
apiVersion: v1
kind: Namespace
metadata:
  name: pagelens
  labels:
    pod-security.kubernetes.io/enforce: restricted
