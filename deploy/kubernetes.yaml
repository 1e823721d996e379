# One server for one workspace. It has not been applied to a cluster; see docs/remote.md.
# Set the image and the token's hash, then apply it once in a namespace for each workspace.
apiVersion: v1
kind: ConfigMap
metadata:
  name: toolbay
data:
  server.yaml: |
    server:
      hosts: [toolbay]
      roots: [/workspace]
      shutdown_secs: 20
      tokens:
        # `toolbay serve --new-token ops --admin` prints this line.
        ops: {role: admin, sha256: "the hash of your token"}
---
apiVersion: v1
kind: Service
metadata:
  name: toolbay
spec:
  selector: {app: toolbay}
  ports:
    - {name: http, port: 8750}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: toolbay
spec:
  serviceName: toolbay
  # Sessions, runs and logins are in the process's memory.
  replicas: 1
  selector:
    matchLabels: {app: toolbay}
  template:
    metadata:
      labels: {app: toolbay}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # shutdown_secs, and a few more for cancelling what is left.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: toolbay
          image: registry.example/toolbay:0.1.0
          ports:
            - {name: http, containerPort: 8750}
          # TOOLBAY_MODEL and the provider's key, if agents are to run on the server.
          envFrom:
            - secretRef: {name: toolbay-model, optional: true}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          livenessProbe:
            tcpSocket: {port: http}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /workspace, subPath: workspace}
            - {name: data, mountPath: /home/toolbay, subPath: home}
            - {name: config, mountPath: /etc/toolbay, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: toolbay}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
