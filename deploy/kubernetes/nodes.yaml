apiVersion: apps/v1
kind: Deployment
metadata:
  name: openclaw-node
spec:
  replicas: 3
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: openclaw-node
  template:
    metadata:
      labels:
        app.kubernetes.io/name: openclaw-node
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: node
          image: openclaw-supervisor
          args: [openclaw-node, run, --health, "0.0.0.0:8080"]
          env:
            - name: OPENCLAW_NODE_CONFIG
              value: /etc/openclaw/node.json5
            - name: OPENCLAW_NODE_JOIN_CODE
              valueFrom:
                secretKeyRef:
                  name: openclaw-join
                  key: code
          ports:
            - name: health
              containerPort: 8080
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            timeoutSeconds: 10
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 4Gi }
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
        - name: home
          emptyDir: {}
        - name: config
          configMap:
            name: openclaw-node
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: openclaw-node
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: openclaw-node
---
# Nodes only dial out. The kubelet's probes are not subject to this.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: openclaw-node
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: openclaw-node
  policyTypes: [Ingress]
