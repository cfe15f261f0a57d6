apiVersion: v1
kind: Service
metadata:
  name: allotter
  labels: {app.kubernetes.io/name: allotter}
spec:
  selector: {app.kubernetes.io/name: allotter}
  ports:
    - {name: http, port: 8080, targetPort: http}
