# The demo's fleet. No link is full, so a cap is all that can hold a QP back.
# A device's QPs are numbered from 2, in the order below.
hosts:
  # Four GPU hosts whose cards limit RC QPs. The batch tenant is the noisy one, and the analytics
  # tenant wants a different rate on each host.
  - name: gpu-1
    labels: {rack: r1}
    devices:
      - name: bnxt_re0
        model: bnxt-p7
        qps:
          - &train {count: 8, type: RC, labels: {tenant: train}, traffic: {op: write, rate: 10Gbps, message_bytes: 1048576}}
          - &batch {count: 4, type: RC, labels: {tenant: batch}, traffic: {op: write, rate: 45Gbps, message_bytes: 1048576}}
          - &infer {count: 4, type: RC, labels: {tenant: infer}, traffic: {op: send, rate: 2Gbps, message_bytes: 16384}}
          - {count: 2, type: RC, labels: {tenant: analytics}, traffic: {op: write, rate: 30Gbps, message_bytes: 262144}}
          # QP 20 reads from QP 20 of gpu-3, so only a limit on that one slows the data.
          - type: RC
            labels: {tenant: backup, role: reader}
            traffic: {op: read, rate: 20Gbps, message_bytes: 1048576}
            peer: {host: gpu-3, device: bnxt_re0, qpn: 20}
  - name: gpu-2
    labels: {rack: r1}
    devices:
      - name: bnxt_re0
        model: bnxt-p7
        qps:
          - *train
          - *batch
          - *infer
          - {count: 2, type: RC, labels: {tenant: analytics}, traffic: {op: write, rate: 20Gbps, message_bytes: 262144}}
  - name: gpu-3
    labels: {rack: r2}
    devices:
      - name: bnxt_re0
        model: bnxt-p7
        qps:
          - *train
          - *batch
          - *infer
          - {count: 2, type: RC, labels: {tenant: analytics}, traffic: {op: write, rate: 5Gbps, message_bytes: 262144}}
          - {type: RC, labels: {tenant: backup, role: source}}
  - name: gpu-4
    labels: {rack: r2}
    devices:
      - name: bnxt_re0
        model: bnxt-p7
        qps:
          - *train
          - *batch
          - *infer
          - {count: 2, type: RC, labels: {tenant: analytics}, traffic: {op: write, rate: 1Gbps, message_bytes: 262144}}

  # The generation before, which has no rate limits.
  - name: old-1
    labels: {rack: r3}
    devices:
      - name: bnxt_re0
        model: bnxt-p5
        qps:
          - {count: 4, type: RC, labels: {tenant: legacy}, traffic: {op: write, rate: 5Gbps, message_bytes: 65536}}

  # On mlx5 the rate-limit verb paces raw packet QPs, but not RC.
  - name: store-1
    labels: {rack: r3}
    devices:
      - name: mlx5_0
        model: mlx5-cx7
        qps:
          - {count: 4, type: RC, labels: {tenant: train}, traffic: {op: write, rate: 10Gbps, message_bytes: 1048576}}
          - &storage {count: 2, type: RC, labels: {tenant: storage}, traffic: {op: write, rate: 8Gbps, message_bytes: 131072}}
          - {<<: *storage, peer: {host: media-1, device: mlx5_0, qpn: 6}}
          - &video {count: 4, type: RAW_PACKET, labels: {tenant: video}, traffic: {op: send, rate: 3Gbps, message_bytes: 1400}}
          # This job was started with qpacer run, so its RC QPs can be limited in software.
          - {count: 2, type: RC, pacer: true, labels: {tenant: finetune}, traffic: {op: write, rate: 12Gbps, message_bytes: 1048576}}
          # Two jobs under qpacer run that send in bursts: one to its peers in turn, and one to all at once between computing.
          - count: 4
            type: RC
            pacer: true
            comm: exchange
            labels: {tenant: solver}
            traffic: {op: write, rate: 40Gbps, step_bytes: 67108864, in_turn: true}
          - count: 4
            type: RC
            pacer: true
            comm: allreduce
            labels: {tenant: solver}
            traffic: {op: write, rate: 10Gbps, step_bytes: 134217728, pause: 800ms}

  # Switchdev mode: store-1 writes to one QP on each virtual function, which ports 2 and 3 represent.
  - name: media-1
    labels: {rack: r3}
    devices:
      - name: mlx5_0
        model: mlx5-cx6dx
        representors: 2
        qps:
          - *video
          - {type: RC, vf: 0, labels: {tenant: storage}}
          - {type: RC, vf: 1, labels: {tenant: storage}}

  # EFA paces nothing, so only the job under qpacer run can be limited.
  - name: cloud-1
    labels: {zone: cloud}
    devices:
      - name: efa_0
        model: efa
        qps:
          - {count: 4, type: SRD, labels: {tenant: train}, traffic: {op: send, rate: 10Gbps, message_bytes: 8192}}
          - {count: 2, type: SRD, pacer: true, labels: {tenant: finetune}, traffic: {op: send, rate: 12Gbps, message_bytes: 8192}}
