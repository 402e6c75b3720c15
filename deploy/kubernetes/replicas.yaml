# What sets each service apart; common.yaml adds the rest. A Secret with the
# StatefulSet's name gives that service alone its BRAID_SECRET_* variables.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: braid-control}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: control}}
  template:
    metadata: {labels: {app.kubernetes.io/name: control}}
    spec:
      containers:
        - name: service
          image: braid/control
          envFrom: [{configMapRef: {name: braid}}, {secretRef: {name: braid-control, optional: true}}]
          resources: {requests: {cpu: 50m, memory: 96Mi}, limits: {cpu: "2", memory: 1Gi}}
          env:
            - {name: BRAID_REGISTRY_LISTEN, value: "0.0.0.0:8081"}
            - {name: BRAID_PROXY_LISTEN, value: "0.0.0.0:8082"}
            - {name: BRAID_CONNECT_LISTEN, value: "0.0.0.0:8083"}
            - {name: BRAID_CONSOLE_LISTEN, value: "0.0.0.0:8084"}
          ports:
            - {name: registry, containerPort: 8081}
            - {name: proxy, containerPort: 8082}
            - {name: connect, containerPort: 8083}
            - {name: console, containerPort: 8084}
      volumes: [{name: data, emptyDir: {}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: braid-capture-postgres}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: capture-postgres}}
  template:
    metadata: {labels: {app.kubernetes.io/name: capture-postgres}}
    spec:
      containers:
        - name: service
          image: braid/capture-postgres
          envFrom: [{configMapRef: {name: braid}}, {secretRef: {name: braid-capture-postgres, optional: true}}]
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {cpu: "2", memory: 768Mi}}
  # A cache of large values, which saves reading the topics again after a restart.
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: braid-capture-mssql}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: capture-mssql}}
  template:
    metadata: {labels: {app.kubernetes.io/name: capture-mssql}}
    spec:
      containers:
        - name: service
          image: braid/capture-mssql
          envFrom: [{configMapRef: {name: braid}}, {secretRef: {name: braid-capture-mssql, optional: true}}]
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {cpu: "2", memory: 768Mi}}
      volumes: [{name: data, emptyDir: {}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: braid-capture-mysql}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: capture-mysql}}
  template:
    metadata: {labels: {app.kubernetes.io/name: capture-mysql}}
    spec:
      containers:
        - name: service
          image: braid/capture-mysql
          envFrom: [{configMapRef: {name: braid}}, {secretRef: {name: braid-capture-mysql, optional: true}}]
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {cpu: "2", memory: 768Mi}}
      volumes: [{name: data, emptyDir: {}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: braid-capture-mongo}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: capture-mongo}}
  template:
    metadata: {labels: {app.kubernetes.io/name: capture-mongo}}
    spec:
      containers:
        - name: service
          image: braid/capture-mongo
          envFrom: [{configMapRef: {name: braid}}, {secretRef: {name: braid-capture-mongo, optional: true}}]
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {cpu: "2", memory: 768Mi}}
      volumes: [{name: data, emptyDir: {}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: braid-joiner}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: joiner}}
  template:
    metadata: {labels: {app.kubernetes.io/name: joiner}}
    spec:
      containers:
        - name: service
          image: braid/joiner
          envFrom: [{configMapRef: {name: braid}}, {secretRef: {name: braid-joiner, optional: true}}]
          resources: {requests: {cpu: 500m, memory: 320Mi}, limits: {cpu: "2", memory: 1Gi}}
  # A cache of the views' state, which saves reading their inputs again after a restart.
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: braid-mongo-sink}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: mongo-sink}}
  template:
    metadata: {labels: {app.kubernetes.io/name: mongo-sink}}
    spec:
      containers:
        - name: service
          image: braid/mongo-sink
          envFrom: [{configMapRef: {name: braid}}, {secretRef: {name: braid-mongo-sink, optional: true}}]
          resources: {requests: {cpu: 200m, memory: 256Mi}, limits: {cpu: "2", memory: 768Mi}}
      volumes: [{name: data, emptyDir: {}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: braid-sql-sink}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: sql-sink}}
  template:
    metadata: {labels: {app.kubernetes.io/name: sql-sink}}
    spec:
      containers:
        - name: service
          image: braid/sql-sink
          envFrom: [{configMapRef: {name: braid}}, {secretRef: {name: braid-sql-sink, optional: true}}]
          resources: {requests: {cpu: 200m, memory: 128Mi}, limits: {cpu: "2", memory: 768Mi}}
      volumes: [{name: data, emptyDir: {}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: braid-file-sink}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: file-sink}}
  template:
    metadata: {labels: {app.kubernetes.io/name: file-sink}}
    spec:
      containers:
        - name: service
          image: braid/file-sink
          envFrom: [{configMapRef: {name: braid}}, {secretRef: {name: braid-file-sink, optional: true}}]
          resources: {requests: {cpu: 200m, memory: 128Mi}, limits: {cpu: "2", memory: 768Mi}}
          env: [{name: BRAID_FILE_ROOT, value: /files}]
          volumeMounts: [{name: files, mountPath: /files}]
      volumes: [{name: data, emptyDir: {}}, {name: files, persistentVolumeClaim: {claimName: braid-files}}]
