# mlx5 paces raw packet QPs, and can bound their bursts.
name: video
device_selector: driver=mlx5
qp_selector: tenant=video,type=RAW_PACKET
rate: 2.5Gbps
max_burst_bytes: 16800
typical_packet_bytes: 1400
