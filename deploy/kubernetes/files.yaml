# What file-sink writes. It is no cache, and several replicas need it ReadWriteMany.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: braid-files}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 10Gi}}
