# Instead of keda: a plain autoscaler, for one pool. Needs prometheus-adapter, set up with adapter-values.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - autoscaler.yaml
