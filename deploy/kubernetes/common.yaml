# What all the StatefulSets of replicas.yaml have in common.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: any}
spec:
  serviceName: braid-replicas
  podManagementPolicy: Parallel
  template:
    spec:
      automountServiceAccountToken: false
      # A Service's variables would start with BRAID_, as settings do.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: service
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            # A replica lists this address in Kafka, where control finds it. It is also its identity, and outlasts the pod.
            - {name: BRAID_ADVERTISE, value: "$(POD).braid-replicas.$(NAMESPACE).svc.cluster.local:7400"}
            - {name: BRAID_LISTEN, value: "0.0.0.0:7400"}
            - {name: BRAID_METRICS_LISTEN, value: "0.0.0.0:9464"}
            - {name: BRAID_DATA_DIR, value: /data}
            - {name: BRAID_TOKEN_FILE, value: /secrets/token}
            - {name: BRAID_KEY_FILE, value: /secrets/key}
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: metrics, containerPort: 9464}
          # Unlike Kubernetes's own gRPC probe, this command works under TLS. A starting service waits for Kafka.
          startupProbe:
            exec: {command: [/usr/local/bin/service, health]}
            timeoutSeconds: 6
            periodSeconds: 3
            failureThreshold: 200
          readinessProbe:
            exec: {command: [/usr/local/bin/service, health]}
            timeoutSeconds: 6
            periodSeconds: 15
          livenessProbe:
            exec: {command: [/usr/local/bin/service, health]}
            timeoutSeconds: 6
            periodSeconds: 30
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: braid, defaultMode: 288} # 0440
