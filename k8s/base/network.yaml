# Policies add up. The first closes every pod to all but scrapes and DNS, and the others each open one path.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pagelens
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/part-of: pagelens
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 9090
  egress:
    # To any address, since a node's own DNS cache is not a pod.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pagelens-gateway
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: pagelens-gateway
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              pagelens-client: "true"
      ports:
        - port: 50051
        - port: 8080
  egress:
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: pagelens-embedder
      ports:
        - port: 50052
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pagelens-embedder
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: pagelens-embedder
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: pagelens-gateway
      ports:
        - port: 50052
---
# Model downloads: HTTPS to public addresses. A hub mirror on a private one needs its own rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pagelens-downloads
spec:
  podSelector:
    matchLabels:
      pagelens-downloads: "true"
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports:
        - port: 443
