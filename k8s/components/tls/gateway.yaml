apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pagelens-gateway
spec:
  template:
    spec:
      containers:
        - name: gateway
          env:
            - {name: PAGELENS_TLS_CERT, value: /tls/tls.crt}
            - {name: PAGELENS_TLS_KEY, value: /tls/tls.key}
            - {name: PAGELENS_EMBEDDER_CA, value: /tls/ca.crt}
            - {name: PAGELENS_EMBEDDER_CERT, value: /tls/tls.crt}
            - {name: PAGELENS_EMBEDDER_CERT_KEY, value: /tls/tls.key}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: pagelens-gateway-tls}
