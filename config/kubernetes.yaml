# Three servers that need tokens, and a job that migrates the store and its witness, which is a
# database on another server. See docs/deploying.md.
# Replace both `image` lines with your build of the Dockerfile, and make the two secrets:
#
#   kubectl create secret generic segment-service \
#     --from-literal=stores='postgresql://ids_server:PASSWORD@db-a/ids' \
#     --from-literal=witnesses='postgresql://ids_server:PASSWORD@db-b/ids'
#   kubectl create secret generic segment-service-owner \
#     --from-literal=stores='postgresql://ids_owner:PASSWORD@db-a/ids' \
#     --from-literal=witnesses='postgresql://ids_owner:PASSWORD@db-b/ids'
#   kubectl apply -f config/kubernetes.yaml
#   kubectl exec segment-service-0 -- segment-service token create --admin
---
# Not an init container: `migrate` needs every master, and a server must start without.
apiVersion: batch/v1
kind: Job
metadata:
  name: segment-service-migrate
spec:
  ttlSecondsAfterFinished: 300
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: migrate
          image: segment-service
          args: [migrate]
          env:
            - name: SEGMENT_STORES
              valueFrom:
                secretKeyRef: {name: segment-service-owner, key: stores}
            - name: SEGMENT_WITNESSES
              valueFrom:
                secretKeyRef: {name: segment-service-owner, key: witnesses}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/segment-service}
      volumes:
        - {name: data, emptyDir: {}}
---
# A StatefulSet for its volumes: they hold the marks that show when a store went back in time.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: segment-service
spec:
  replicas: 3
  serviceName: segment-service-pods
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {app.kubernetes.io/name: segment-service}
  template:
    metadata:
      labels: {app.kubernetes.io/name: segment-service}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: segment-service}
      containers:
        - name: server
          image: segment-service
          args: [serve]
          env:
            - name: SEGMENT_STORES
              valueFrom:
                secretKeyRef: {name: segment-service, key: stores}
            - name: SEGMENT_WITNESSES
              valueFrom:
                secretKeyRef: {name: segment-service, key: witnesses}
            - {name: SEGMENT_AUTH, value: token}
            - {name: SEGMENT_LOG_FORMAT, value: json}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # Never /readyz here: a restart during a store outage would lose the buffered IDs.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            # The server stops accepting at SIGTERM, so let the Service drop the pod first.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 250m, memory: 192Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/segment-service}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
# Headless, so that each pod has a name of its own for a client's list of servers.
apiVersion: v1
kind: Service
metadata:
  name: segment-service-pods
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: segment-service}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: segment-service
spec:
  selector: {app.kubernetes.io/name: segment-service}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: segment-service
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: segment-service}
