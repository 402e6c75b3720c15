# Gives each pod the name that it advertises.
apiVersion: v1
kind: Service
metadata: {name: braid-replicas}
spec:
  clusterIP: None
  # A replica announces itself before its probe has passed.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/part-of: braid}
  ports:
    - {name: grpc, port: 7400, targetPort: grpc}
    - {name: metrics, port: 9464, targetPort: metrics}
---
# For the command line and other clients. Any replica of control will do.
apiVersion: v1
kind: Service
metadata: {name: braid-control}
spec:
  selector: {app.kubernetes.io/name: control}
  ports:
    - {name: grpc, port: 7400, targetPort: grpc}
    - {name: registry, port: 8081, targetPort: registry}
    - {name: proxy, port: 8082, targetPort: proxy}
    - {name: connect, port: 8083, targetPort: connect}
    - {name: console, port: 8084, targetPort: console}
