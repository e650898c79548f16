apiVersion: v1
kind: Service
metadata:
  name: openclaw-supervisor
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: openclaw-supervisor
  ports:
    - name: gateway
      port: 18789
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: openclaw-supervisor
spec:
  # One supervisor owns its database.
  replicas: 1
  serviceName: openclaw-supervisor
  selector:
    matchLabels:
      app.kubernetes.io/name: openclaw-supervisor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: openclaw-supervisor
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise every start would open the private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: supervisor
          image: openclaw-supervisor
          args: [openclaw-supervisor, run]
          env:
            - name: OPENCLAW_CONFIG_PATH
              value: /etc/openclaw/openclaw.json
          envFrom:
            - secretRef:
                name: openclaw-supervisor
                optional: true
          ports:
            - name: gateway
              containerPort: 18789
          startupProbe:
            httpGet: { path: /healthz, port: gateway, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: gateway, scheme: HTTPS }
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: gateway, scheme: HTTPS }
            timeoutSeconds: 10
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: home, mountPath: /home/openclaw }
            - { name: config, mountPath: /etc/openclaw, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap:
            name: openclaw-supervisor
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
