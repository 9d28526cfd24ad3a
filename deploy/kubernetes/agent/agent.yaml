# The agent has a namespace of its own, so that the server need not be in one that admits privileged pods.
apiVersion: v1
kind: Namespace
metadata:
  name: qpacer-agent
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# qpacer never calls the Kubernetes API.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: agent
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
spec:
  updateStrategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 10%} # a node has one agent at a time, and keeps its limits between two
  template:
    spec:
      serviceAccountName: agent
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
        qpacer/agent: "true"
      tolerations:
        - operator: Exists
      hostPID: true # to see who owns a QP
      hostNetwork: true # to see the host's devices and their interfaces
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - name: agent
          image: qpacer-agent
          args: [agent, --enforce] # without --enforce it only observes
          # On a kernel that lacks the fix for CVE-2026-92512 it lists no QP, and sees only jobs under "qpacer run".
          # --accept-listing-risk lists them all the same, which could crash the node.
          env:
            - name: QPACER_SERVER
              value: http://qpacer.qpacer.svc:8080
            - name: QPACER_TOKEN
              valueFrom: {secretKeyRef: {name: agent, key: token}}
            - name: QPACER_HOST
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext:
            # The agent uses CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH, CAP_BPF and CAP_PERFMON. But Kubernetes has no narrower
            # way, short of a device plugin, to let ibv_devinfo open /dev/infiniband.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: state, mountPath: /var/lib/qpacer-agent}
            - {name: run, mountPath: /run/qpacer}
            - {name: devices, mountPath: /dev/infiniband}
            - {name: debugfs, mountPath: /sys/kernel/debug, readOnly: true}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true} # only the folders' names are read
            - {name: users, mountPath: /etc/passwd, readOnly: true}
      volumes:
        - {name: state, hostPath: {path: /var/lib/qpacer-agent, type: DirectoryOrCreate}}
        - {name: run, hostPath: {path: /run/qpacer, type: DirectoryOrCreate}}
        - {name: devices, hostPath: {path: /dev/infiniband, type: Directory}} # the pod waits for ib_uverbs to make it
        - {name: debugfs, hostPath: {path: /sys/kernel/debug, type: Directory}}
        - {name: pod-logs, hostPath: {path: /var/log/pods, type: Directory}}
        - {name: users, hostPath: {path: /etc/passwd, type: File}}
