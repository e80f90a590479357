# One entry for each daemon. Prometheus rereads this file when it changes.
# A daemon on another host must set metrics_host, which is 127.0.0.1 by default.
- targets: ["127.0.0.1:9478"]
  labels:
    instance: local

# - targets: ["gateway-02.plant.example:9478"]
#   labels:
#     instance: gateway-02
