# A budget: all of the tenant's QPs share the rate, however many it opens.
name: batch-budget
device_selector: model=bnxt-p7
qp_selector: tenant=batch
rate: 400Gbps
scope: fleet
