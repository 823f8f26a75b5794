apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: { app: redis }
  ports:
    - { name: redis, port: 6379 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  replicas: 1
  selector:
    matchLabels: { app: redis }
  template:
    metadata:
      labels: { app: redis }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          image: redis:7.4-bookworm
          command: [redis-server, /etc/redis/redis.conf]
          args: [--tls-cert-file, /etc/redis/cert.pem, --tls-key-file, /etc/redis/key.pem]
          workingDir: /data
          ports:
            - { name: redis, containerPort: 6379 }
          # There is no liveness probe: a Redis that is slow to load its data must not be restarted for it.
          readinessProbe:
            exec:
              # Being asked for the password shows that it is up, with no need to know it.
              command: [sh, -c, redis-cli --tls --insecure ping | grep -q NOAUTH]
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/redis, readOnly: true }
            - { name: data, mountPath: /data }
      volumes:
        - name: settings
          secret: { secretName: redis }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 5Gi }
