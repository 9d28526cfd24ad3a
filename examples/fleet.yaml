# A small fleet for "qpacer sim --fleet", on which the policies beside this file find QPs.
hosts:
  - name: lab
    count: 2 # lab-1 and lab-2
    labels: {rack: lab}
    devices:
      - name: bnxt_re0
        model: bnxt-p7
        qps:
          - {count: 8, type: RC, labels: {tenant: train}, traffic: {op: write, rate: 10Gbps, message_bytes: 1048576}}
          - {count: 4, type: RC, labels: {tenant: batch}, traffic: {op: write, rate: 60Gbps, message_bytes: 1048576}}
      - name: mlx5_0
        model: mlx5-cx6dx
        qps:
          - {count: 2, type: RAW_PACKET, labels: {tenant: video}, traffic: {op: send, rate: 3Gbps, message_bytes: 1400}}
