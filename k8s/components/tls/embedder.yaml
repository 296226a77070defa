apiVersion: apps/v1
kind: Deployment
metadata:
  name: pagelens-embedder
spec:
  template:
    spec:
      containers:
        - name: embedder
          env:
            - {name: PAGELENS_TLS_CERT, value: /tls/tls.crt}
            - {name: PAGELENS_TLS_KEY, value: /tls/tls.key}
            - {name: PAGELENS_TLS_CLIENT_CA, value: /tls/ca.crt}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: pagelens-embedder-tls}
