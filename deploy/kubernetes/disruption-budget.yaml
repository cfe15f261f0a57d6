apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: allotter
  labels: {app.kubernetes.io/name: allotter}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: allotter}
