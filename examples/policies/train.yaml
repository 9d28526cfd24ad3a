# A cap on each QP of one tenant. Only the bnxt_re P7 cards limit RC QPs, so it selects those.
name: train
description: Leave room for inference while training runs.
device_selector: model=bnxt-p7
qp_selector: tenant=train
rate: 5Gbps
---
# An exemption. The higher priority wins on the QPs that both match.
name: train-gpu-1
device_selector: host=gpu-1
qp_selector: tenant=train
priority: 10
rate: unlimited
