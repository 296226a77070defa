# Qdrant in the namespace of that name, and a bucket at a public address. Others need rules of their own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pagelens-store
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: pagelens-gateway
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: qdrant
      ports:
        - port: 6334
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports:
        - port: 443
